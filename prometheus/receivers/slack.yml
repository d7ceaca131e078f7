# A whole Alertmanager configuration for Slack. Put an incoming webhook's address in api_url_file.
route:
  receiver: slack
  # One notification for a run, however many of its alerts fire.
  group_by: [site, instance, run]
  # After a scrape and an evaluation of 15 s each, a failure is then sent within a minute.
  group_wait: 10s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [severity="info"]
      receiver: nobody

inhibit_rules:
  - source_matchers: [alertname="DatapilotJobFailed", severity="critical"]
    target_matchers: [alertname="DatapilotJobFailed", severity="warning"]
    equal: [site, instance, run]

receivers:
  - name: nobody
  - name: slack
    slack_configs:
      - api_url_file: /run/secrets/slack-url
        # A failure's alert ends with time, not with a repair.
        send_resolved: false
        title: "{{ (index .Alerts.Firing 0).Annotations.summary }}"
        title_link: "{{ (index .Alerts.Firing 0).Annotations.dashboard_url }}"
        text: |-
          {{ range .Alerts.Firing -}}
          *{{ .Labels.alertname }}* ({{ .Labels.severity }}) <{{ .Annotations.runbook_url }}|What to do>
          {{ .Annotations.description | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" }}
          {{ end }}
