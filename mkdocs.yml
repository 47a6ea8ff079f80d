site_name: statewise
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Home: index.md
  - Tutorials:
      - A river: tutorial-river.md
      - An engineering system: tutorial-system.md
  - Using it:
      - Data and units: data.md
      - The main job: main-job.md
      - The report and plots: report.md
      - Forecasting: forecasting.md
      - Batches: batches.md
      - Commands: commands.md
      - From CAPTAIN, mgcv and airGR: migrating.md
  - Methods:
      - The state language: states.md
      - ESDP: esdp.md
      - The published ESDP method: kalman.md
      - Mixtures of experts: hme.md
      - Adding an expert: experts.md
  - Look-up:
      - Reference: reference.md
      - Model files: model-files.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
