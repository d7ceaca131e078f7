# Alerts show in Alertmanager and are sent nowhere. Each file in receivers/ replaces this one.
route:
  receiver: nobody
  # One notification for a run, however many of its alerts fire.
  group_by: [site, instance, run]
  # After a scrape and an evaluation of 15 s each, a failure is then sent within a minute.
  group_wait: 10s
  group_interval: 5m
  repeat_interval: 12h

inhibit_rules:
  - source_matchers: [alertname="DatapilotJobFailed", severity="critical"]
    target_matchers: [alertname="DatapilotJobFailed", severity="warning"]
    equal: [site, instance, run]

receivers:
  - name: nobody
