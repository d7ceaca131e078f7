apiVersion: 1

providers:
  - name: Datapilot
    type: file
    folder: Datapilot
    allowUiUpdates: false
    updateIntervalSeconds: 30
    options:
      path: ${DATAPILOT_DASHBOARDS_DIR}
