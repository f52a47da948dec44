from controller.engine.crds import definitions


def undescribed(schema, path):
    for name, field in schema.get("properties", {}).items():
        if name != "metadata":
            if not field.get("description"):
                yield f"{path}.{name}"
            yield from undescribed(field, f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        if key in schema:
            yield from undescribed(schema[key], path)


def test_every_field_has_a_description():
    for crd in definitions():
        schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        assert list(undescribed(schema, crd["spec"]["names"]["kind"])) == []
