site_name: dromodels
theme: readthedocs
validation:
  links:
    anchors: warn
nav:
  - index.md
  - tutorial.md
  - How to:
      - how-to/pyomo.md
      - how-to/chance.md
      - how-to/two-stage.md
      - how-to/model-workflow.md
      - how-to/solvers.md
      - how-to/forecasts.md
      - how-to/portfolios.md
      - how-to/least-squares.md
      - how-to/classification.md
      - how-to/networks.md
      - how-to/balls.md
      - how-to/guarantees.md
      - how-to/extending.md
      - how-to/cluster.md
      - migrating.md
  - Reference:
      - reference/python.md
      - reference/labels.md
      - reference/instances.md
      - reference/commands.md
      - reference/tables.md
      - reference/convexity.md
      - reference/limits.md
  - Background:
      - mathematics.md
      - certificates.md
      - verification.md
      - departures.md
      - experiments.md
      - benchmarks.md
      - architecture.md
