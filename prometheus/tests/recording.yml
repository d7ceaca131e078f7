rule_files:
  - ../rules/recording.yml

evaluation_interval: 1m

tests:
  - name: totals, and the mean, standard error and n of the compared runs
    interval: 1m
    input_series:
      - {series: 'datapilot_run_info{run="a",storage="nfs",compared="true"}', values: 1 1}
      - {series: 'datapilot_run_info{run="b",storage="nfs",compared="true"}', values: 1 1}
      - {series: 'datapilot_run_info{run="failed",storage="nfs",compared="false"}', values: 1 1}
      - {series: 'datapilot_run_info{run="alone",storage="ceph",compared="true"}', values: 1 1}
      - {series: 'datapilot_job_work_seconds{run="a",storage="nfs",job="x",attempt="1"}', values: 4 4}
      - {series: 'datapilot_job_work_seconds{run="a",storage="nfs",job="x",attempt="2"}', values: 6 6}
      - {series: 'datapilot_job_work_seconds{run="b",storage="nfs",job="(folded)",attempt="(all)"}', values: 30 30}
      - {series: 'datapilot_job_work_seconds{run="failed",storage="nfs",job="x",attempt="1"}', values: 999 999}
      - {series: 'datapilot_job_work_seconds{run="alone",storage="ceph",job="x",attempt="1"}', values: 7 7}
    promql_expr_test:
      - expr: run:datapilot_job_work_seconds:sum + 0
        eval_time: 1m
        exp_samples:
          - {labels: '{run="a",storage="nfs"}', value: 10}
          - {labels: '{run="b",storage="nfs"}', value: 30}
          - {labels: '{run="failed",storage="nfs"}', value: 999}
          - {labels: '{run="alone",storage="ceph"}', value: 7}
      - expr: group:datapilot_job_work_seconds:mean + 0
        eval_time: 1m
        exp_samples:
          - {labels: '{storage="nfs"}', value: 20}
          - {labels: '{storage="ceph"}', value: 7}
      # Of two values, the standard error is half their distance. One run has none.
      - expr: group:datapilot_job_work_seconds:stderr + 0
        eval_time: 1m
        exp_samples:
          - {labels: '{storage="nfs"}', value: 10}
      - expr: group:datapilot_job_work_seconds:count + 0
        eval_time: 1m
        exp_samples:
          - {labels: '{storage="nfs"}', value: 2}
          - {labels: '{storage="ceph"}', value: 1}
      - expr: group:datapilot_job_setup_seconds:count
        eval_time: 1m
        exp_samples: []

  - name: memory takes the maximum, and Rclone the maximum of each daemon and then the sum
    interval: 1m
    input_series:
      - {series: 'datapilot_job_peak_resident_memory_bytes{run="a",job="x"}', values: 100 100}
      - {series: 'datapilot_job_peak_resident_memory_bytes{run="a",job="y"}', values: 300 300}
      - {series: 'datapilot_rclone_read_bytes_total{run="a",job="x",node="m",pid="7",started="1"}', values: 10 10}
      - {series: 'datapilot_rclone_read_bytes_total{run="a",job="y",node="m",pid="7",started="1"}', values: 20 20}
      - {series: 'datapilot_rclone_read_bytes_total{run="a",job="y",node="n",pid="7",started="1"}', values: 300 300}
      - {series: 'datapilot_rclone_read_bytes_total{run="a",job="y",node="n",pid="7",started="2"}', values: 4000 4000}
    promql_expr_test:
      - expr: run:datapilot_job_peak_resident_memory_bytes:max + 0
        eval_time: 1m
        exp_samples: [{labels: '{run="a"}', value: 300}]
      - expr: run:datapilot_rclone_read_bytes:sum + 0
        eval_time: 1m
        exp_samples: [{labels: '{run="a"}', value: 4320}]

  - name: series that a restart left without stale markers count for nothing
    interval: 1m
    input_series:
      - {series: 'datapilot_run_info{run="a",storage="old",compared="true"}', values: 1 _ _}
      - {series: 'datapilot_run_info{run="a",storage="new",compared="true"}', values: _ 1 1}
      - {series: 'datapilot_job_work_seconds{run="a",storage="old",job="x",attempt="1"}', values: 5 _ _}
      - {series: 'datapilot_job_work_seconds{run="a",storage="new",job="x",attempt="1"}', values: _ 5 _}
      - {series: 'datapilot_job_work_seconds{run="a",storage="new",job="(folded)",attempt="(all)"}', values: _ _ 5}
    promql_expr_test:
      - expr: group:datapilot_job_work_seconds:mean + 0
        eval_time: 2m
        exp_samples: [{labels: '{storage="new"}', value: 5}]

  - name: runs of one name at two sites are two runs
    interval: 1m
    input_series:
      - {series: 'datapilot_run_info{site="x",run="a",compared="true"}', values: 1 1}
      - {series: 'datapilot_run_info{site="y",run="a",compared="true"}', values: 1 1}
      - {series: 'datapilot_run_wall_seconds{site="x",run="a"}', values: 2 2}
      - {series: 'datapilot_run_wall_seconds{site="y",run="a"}', values: 4 4}
    promql_expr_test:
      - expr: group:datapilot_run_wall_seconds:mean + 0
        eval_time: 1m
        exp_samples: [{labels: '{}', value: 3}]
