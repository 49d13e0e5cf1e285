# The site's settings. Build it with `advboard build`, which adds the home page, the leaderboards and the command reference.
site_name: advboard
site_description: A leaderboard for adversarial attacks that computes its own numbers.
# Once the site has an address, set it here: citations and badges then use it without JavaScript.
# site_url: https://OWNER.github.io/REPOSITORY/

theme:
  name: material
  font: false # Web fonts would come from another host.
  logo: assets/advboard/logo.svg
  favicon: assets/advboard/logo.svg
  features:
    - content.code.copy
    - navigation.prune
    - navigation.sections
    - navigation.tabs
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: custom
      accent: custom
      toggle: { icon: material/weather-night, name: Switch to dark mode }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: custom
      accent: custom
      toggle: { icon: material/weather-sunny, name: Switch to light mode }

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: { permalink: "#" }

validation:
  links:
    anchors: warn

# The manual. The tabs for the tracks are put before it.
nav:
  - getting-started.md
  - reading-the-board.md
  - Submitting:
      - Images: submit-images.md
      - Transfer attacks: transfer.md
      - Defenses: submit-defenses.md
      - LLM results: submit-llm.md
      - Agents: submit-agents.md
      - Sending an entry: submitting.md
      - inputs.md
  - Attacking:
      - reference-attacks.md
      - records.md
      - attack-agent.md
      - llm-proxies.md
      - release-gate.md
  - Scoring:
      - Images: scoring.md
      - Defenses: defense-scoring.md
      - LLM results: llm-scoring.md
      - Agents: agent-scoring.md
      - suites.md
      - proofs.md
      - triggers.md
  - Running a leaderboard:
      - maintaining.md
      - site.md
      - own-defenses.md
      - performance.md
      - development.md
  - Reference:
      - commands.md
      - python-api.md
      - formats.md
      - problem-codes.md
