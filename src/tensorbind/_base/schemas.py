"""Protocol buffer classes for other projects' files, with only the fields that are needed."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def message_class(schema: Mapping[str, Mapping[int, str]], root: str) -> Any:
    """`schema` gives each message's fields by number, as "name type", or "name *type" if repeated.

    The classes are in a pool of their own, so their names clash with nobody's.
    """
    file = descriptor_pb2.FileDescriptorProto(name="schema.proto")
    for name, fields in schema.items():
        message = file.message_type.add(name=name)
        for number, text in fields.items():
            label, kind = text.replace("*", "").split()
            field = message.field.add(name=label, number=number)
            field.label = field.LABEL_REPEATED if "*" in text else field.LABEL_OPTIONAL
            if kind in schema:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(root))
