site_name: mvalign
site_description: What would this picture look like if...?
use_directory_urls: false
strict: true
hooks: [docs/hooks.py]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: black, accent: deep orange}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: black, accent: deep orange}
extra_css: [docs/site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /source/

markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true, tex_inline_wrap: ["", ""], tex_block_wrap: ["", ""]}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options: {show_root_heading: true, show_source: false, heading_level: 3, members_order: source}

nav:
  - README.md
  - Tutorial: docs/tutorial.md
  - How to:
      - docs/contrasts.md
      - docs/simulators.md
      - docs/training.md
      - docs/photographs.md
      - docs/clips.md
      - docs/pixel-checkpoints.md
      - docs/stable-diffusion.md
      - docs/own-loop.md
      - docs/editing.md
      - docs/restoring.md
      - docs/playground.md
      - docs/evaluation.md
      - docs/machines.md
      - docs/game.md
      - docs/graphs.md
      - docs/blame.md
      - docs/audit.md
  - Explanation:
      - docs/method.md
      - docs/causal-models.md
      - docs/benchmarks.md
      - docs/ablation.md
      - docs/morpho-mnist.md
      - docs/gallery.md
      - docs/architecture.md
  - Reference:
      - docs/glossary.md
      - docs/commands.md
      - docs/config.md
      - docs/api.md
      - docs/files.md
      - The shipped model: mvalign/models/battle/README.md
      - The shipped model of clips: mvalign/models/battle_clips/README.md
      - The shipped judge: mvalign/models/battle_judge/README.md
      - CHANGELOG.md
