site_name: Sweep service
site_description: Learning-rate sweeps for LLM unlearning and continual learning
use_directory_urls: false # So that site/index.html opens from disk.
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The default loads fonts from Google.
  features: [content.code.copy, navigation.footer, navigation.sections, toc.integrate]

# Settings that make Python-Markdown read the pages as GitHub does.
markdown_extensions:
  - tables
  - sane_lists
  - pymdownx.superfences
  - toc:
      permalink: true

nav:
  - Start here:
      - Overview: index.md
      - concepts.md
      - tutorial.md
  - How-to guides:
      - how-to/own-data.md
      - how-to/requests.md
      - Write a plug-in: extending.md
      - how-to/try.md
      - how-to/downstream.md
      - how-to/stress-tests.md
      - how-to/compare.md
      - how-to/published.md
      - how-to/mlflow.md
      - how-to/many-sweeps.md
      - how-to/recovery.md
      - how-to/edit-plug-ins.md
      - how-to/export.md
      - how-to/evaluate.md
      - how-to/python.md
      - how-to/gpu.md
      - how-to/cluster.md
      - how-to/deploy.md
      - how-to/open-unlearning.md
  - Methods:
      - methods/papers.md
      - methods/losses.md
      - methods/optimizers.md
      - methods/ngdiff.md
      - methods/sleep.md
      - methods/continual-baselines.md
      - methods/dreaming.md
  - Benchmarks:
      - benchmarks/tofu.md
      - benchmarks/muse.md
      - benchmarks/rwku-wmdp.md
      - Translation and streamed contexts: benchmarks/continual.md
      - benchmarks/long-context.md
      - benchmarks/arc.md
      - benchmarks/mathematics.md
  - Reference:
      - reference/commands.md
      - reference/sweep-file.md
      - reference/settings.md
      - reference/search.md
      - reference/plan.md
      - reference/training.md
      - reference/models.md
      - reference/templates.md
      - reference/scoring.md
      - reference/diagnostics.md
      - reference/report.md
      - reference/run-folder.md
      - reference/shared-cache.md
      - reference/privacy.md
      - reference/never-run.md
  - Studies:
      - studies/spectral-unlearning.md
      - studies/stress-tests.md
      - studies/search.md
      - studies/performance.md
      - studies/ngdiff.md
      - studies/sleep.md
      - studies/sleep-figures.md
      - studies/dreaming.md
      - studies/small-benchmarks.md
  - Contributing:
      - architecture.md
      - testing.md
