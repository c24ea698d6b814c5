site_name: exactbayes
site_description: Exact Bayesian inference, hypothesis testing and study design

theme:
  name: readthedocs
  highlightjs: false

nav:
  - Start: index.md
  - Analyse an experiment:
      - Standard tests: standard-tests.md
      - Regression and ANOVA: regression-and-anova.md
      - Generalised, mixed and survival models: glm.md
      - From BayesFactor, JASP or pingouin: from-other-tools.md
      - From lme4, brms, rstanarm or Bambi: from-lme4-and-brms.md
  - Write your own model:
      - Written models: models.md
      - Models with no closed form: general-models.md
      - The notation: notation.md
  - Test, decide and check:
      - Tests, decisions and comparisons: testing.md
      - Checking a model: checks.md
  - Plan a study:
      - A two-arm trial: two-arm-trial.md
      - Study design: design.md
      - Covariates, survival, arms and baskets: trials.md
  - Pool several studies:
      - Meta-analysis: meta-analysis.md
      - A trial that borrows its controls: borrowing.md
  - Compute with distributions:
      - Laws: laws.md
      - The algebra of laws: algebra.md
      - Worked examples: tutorials.md
  - Read data and report results:
      - Data: data.md
      - Results and the command line: output.md
  - Methods and reference:
      - Quadrature: quadrature.md
      - Accuracy: accuracy.md
      - Speed: performance.md
      - Architecture: architecture.md
      - API: api.md

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
