apiVersion: 1

datasources:
  - name: Datapilot Prometheus
    uid: datapilot-prometheus
    type: prometheus
    access: proxy
    url: ${DATAPILOT_PROMETHEUS_URL}
    editable: false
    jsonData:
      httpMethod: POST
      timeInterval: 15s
