"""Training tasks around a backbone that a test has made or changed."""

from mvalign.backbones import builder_for
from mvalign.training.editor_task import EditorTask


def task_of(backbone, data, config, clip=None):
    builder = builder_for(config)
    builder.create = lambda *_: backbone
    builder.clip = lambda _: clip
    return EditorTask(builder, data, backbone.device)
