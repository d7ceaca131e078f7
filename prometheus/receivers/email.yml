# A whole Alertmanager configuration for e-mail. Change the addresses, the mail server and the password file.
route:
  receiver: email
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
  - name: email
    email_configs:
      - to: pipelines@example.org
        from: datapilot@example.org
        smarthost: mail.example.org:587
        auth_username: datapilot
        auth_password_file: /run/secrets/smtp-password
        # A failure's alert ends with time, not with a repair.
        send_resolved: false
        headers:
          Subject: "[Datapilot] {{ (index .Alerts.Firing 0).Annotations.summary }}"
        html: ""
        text: |-
          {{ range .Alerts.Firing -}}
          {{ .Annotations.summary }} ({{ .Labels.severity }})
          {{ .Annotations.description }}
          Dashboard: {{ .Annotations.dashboard_url }}
          What to do: {{ .Annotations.runbook_url }}

          {{ end }}
