apiVersion: 1

datasources:
  - name: Datapilot Prometheus
    uid: datapilot-prometheus
    type: prometheus
    access: proxy
    url: ${DATAPILOT_PROMETHEUS_URL}
    isDefault: true
    editable: false
    jsonData:
      # The comparison queries are too long for a URL.
      httpMethod: POST
      timeInterval: 15s
