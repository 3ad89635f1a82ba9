site_name: tensorbind
theme:
  name: readthedocs
  highlightjs: false  # It would come from another site.
extra_css: [tables.css]
validation:
  anchors: warn
nav:
  - Quickstart: index.md
  - alternatives.md
  - performance.md
  - Guides:
      - guides/open.md
      - guides/keras.md
      - guides/old-models.md
      - guides/speed-up.md
      - guides/score-files.md
      - guides/serve.md
      - guides/ship.md
      - guides/fine-tune.md
      - guides/train.md
  - Advanced use of a model:
      - advanced/calling.md
      - advanced/inspecting.md
      - advanced/model-sources.md
      - advanced/cutting.md
      - advanced/tflite.md
      - advanced/optimize.md
      - advanced/precision.md
      - advanced/measuring.md
      - advanced/clusters.md
      - advanced/serving.md
      - advanced/packaging.md
      - advanced/op-libraries.md
      - advanced/runtime.md
      - advanced/gpu.md
  - Writing your own computations:
      - advanced/tensors.md
      - advanced/functions.md
      - advanced/gradients.md
      - advanced/datasets.md
      - advanced/importing.md
      - advanced/saving.md
      - advanced/graphs.md
  - Reference:
      - troubleshooting.md
      - reference/command-line.md
      - reference/predict.md
      - reference/input-files.md
      - reference/images.md
      - reference/keras-files.md
      - reference/keras-layers.md
      - reference/tf1-files.md
      - reference/lowered-ops.md
      - reference/layers.md
      - reference/training.md
      - reference/gradient-coverage.md
      - api.md
      - Op index: reference/ops-index.md
      - reference/limits.md
      - security.md
      - reference/compatibility.md
      - reference/coming-from.md
