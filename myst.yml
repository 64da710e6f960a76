# `fasbook site` builds on this, and adds a run's outputs, its findings and the API reference.
version: 1
project:
  id: fasbook # tells `fasbook run` that this directory is a copy of the book
  title: fasbook
  description: An executable book on face anti-spoofing
  license: MIT
  bibliography:
    - notebooks/references.bib
  error_rules:
    # So that a strict build passes with no network.
    - id: link-resolves
      severity: ignore
      keys: ["https://**"]
    # MyST does not know the jupytext setting that keeps a chapter's `fasbook` header.
    - id: valid-page-frontmatter
      severity: ignore
  toc:
    - file: docs/index.md
    - pattern: notebooks/[0-9][0-9]_*.ipynb
    - title: Using it
      children:
        - file: docs/install.md
        - file: docs/usage.md
        - file: docs/own-data.md
        - file: data/README.md
        - file: docs/datasets.md
        - file: docs/media.md
        - file: docs/models.md
        - file: docs/evaluate.md
        - file: docs/own-model.md
        - file: docs/deployment.md
    - title: Methods
      children:
        - file: docs/metrics.md
        - file: docs/features.md
        - file: docs/detectors.md
        - file: docs/attacks.md
        - file: docs/choices.md
        - file: docs/glossary.md
    - title: Evidence
      children:
        - file: docs/results.md
        - file: docs/claims.md
        - file: docs/performance.md
    - title: The project
      children:
        - file: docs/contributing.md
        - file: CHANGELOG.md
site:
  template: book-theme
  options:
    logo_text: fasbook
    style: docs/site.css
