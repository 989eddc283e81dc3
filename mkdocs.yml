site_name: manygpu
site_description: manylinux for GPUs
site_dir: build/site
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  # The anchors are then GitHub's, so that a link works in both places.
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

nav:
  - Home: index.md
  - Guides:
      - guides/build-a-pytorch-extension.md
      - guides/build-a-cmake-project.md
      - guides/compile-on-many-machines.md
      - guides/test-without-an-amd-gpu.md
      - guides/find-why-a-package-does-not-run.md
      - guides/reproduce-a-bug.md
      - guides/use-the-kernels.md
  - Look-up:
      - commands.md
      - settings.md
      - faq.md
      - targets.md
  - Building wheels:
      - building.md
      - other-projects.md
      - real-projects.md
      - matrix.md
      - toolchains.md
      - your-project.md
      - cuda-on-amd.md
      - aarch64.md
      - releasing.md
      - package-index.md
      - github.md
  - Proving wheels:
      - audit.md
      - instruction-checks.md
      - smoke.md
      - emulator.md
  - Finding faults:
      - inspect.md
      - doctor.md
      - repro.md
  - The kernels:
      - support.md
      - arrays.md
      - pytorch.md
      - cross-entropy.md
      - linear-4bit.md
      - int8-matmul.md
      - minmax-relu.md
      - benchmarks.md
  - The project:
      - untested.md
      - architecture.md
      - kernels.md
