site_name: dymag-ode
theme: readthedocs
markdown_extensions: [tables, pymdownx.superfences, pymdownx.highlight]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {show_root_heading: true, show_root_full_path: false, show_source: false, heading_level: 3}
nav:
  - index.md
  - Computing: [features.md, waveforms.md, graphs.md, fields.md, solvers.md, encoder.md]
  - Commands: [data.md, featurize.md, runs.md, default_model.md, models.md, studies.md, plots.md, explanations.md]
  - Results: [speed.md, experiments.md]
  - Reference: [api.md, architecture.md, contributing.md]
