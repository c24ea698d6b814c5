site_name: exactbayes
site_description: Exact Bayesian inference, hypothesis testing and study design

theme:
  name: readthedocs
  highlightjs: false

nav:
  - Start: index.md
  - Guides:
      - Written models: models.md
      - Tests and decisions: testing.md
      - Checking a model: checks.md
      - Standard tests: standard-tests.md
      - From BayesFactor, JASP or pingouin: from-other-tools.md
      - Regression and ANOVA: regression-and-anova.md
      - Regression by formula: glm.md
      - Meta-analysis: meta-analysis.md
      - A trial that borrows its controls: borrowing.md
      - From lme4, brms, rstanarm or Bambi: from-lme4-and-brms.md
      - Study design: design.md
      - A two-arm trial: two-arm-trial.md
      - Covariates, survival, arms and baskets: trials.md
      - Models with no closed form: general-models.md
      - Worked examples: tutorials.md
  - Reference:
      - Notation: notation.md
      - Laws: laws.md
      - Algebra and predictives: algebra.md
      - Data: data.md
      - Results and the command line: output.md
      - API: api.md
  - Methods:
      - Quadrature: quadrature.md
      - Accuracy: accuracy.md
      - Speed: performance.md
      - Architecture: architecture.md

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
