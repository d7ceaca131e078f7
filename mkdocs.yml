# `make docs` builds the manual. It opens from disk and fetches nothing, but its search needs `mkdocs serve`.
site_name: Datapilot
site_dir: build/manual
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  sticky_navigation: false
extra_css: [manual.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start here: README.md
  - tutorial.md
  - concepts.md
  - Measure:
      - guides/nextflow.md
      - guides/snakemake.md
      - guides/cwl.md
      - guides/slurm.md
      - guides/measuring.md
      - guides/rclone.md
      - guides/sweeps.md
      - guides/importing.md
  - Look and decide:
      - guides/comparing.md
      - guides/explaining.md
      - guides/report.md
      - guides/dashboards.md
      - guides/tags.md
      - guides/energy.md
      - guides/predicting.md
      - guides/clustering.md
      - guides/export.md
  - Operate:
      - guides/operating.md
      - guides/nodes.md
      - guides/alerts.md
      - guides/security.md
      - guides/backups.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/metrics.md
      - reference/api.md
      - reference/formats.md
      - reference/limits.md
      - reference/performance.md
      - reference/tested.md
  - Internals:
      - internals/architecture.md
      - internals/methods.md
