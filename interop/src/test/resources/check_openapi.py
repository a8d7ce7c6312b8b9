"""Checks raddle's OpenAPI document, and its replies against it: check_openapi.py ADDRESS APP."""

import getpass
import sys

import jsonschema
import openapi_spec_validator
import requests


def main() -> None:
    api, app = sys.argv[1] + "/api/v1", sys.argv[2]
    document = requests.get(api + "/openapi.json").json()
    openapi_spec_validator.validate(document)
    host = requests.get(api + "/nodes").json()[0]["host"]
    # The user who runs the ResourceManager is always an admin.
    admin = {"user.name": getpass.getuser()}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            cases = [("200", path.format(id=app, host=host))]
            if "{" in path:
                cases.append(("default", path.format(id="application_1_1", host="nowhere")))
            for kind, filled in cases:
                body = {"action": "clear"} if "requestBody" in operation else None
                reply = requests.request(method, api + filled, params=admin, json=body)
                assert reply.status_code == (200 if kind == "200" else 404), (filled, reply.text)
                schema = operation["responses"][kind]["content"]["application/json"]["schema"]
                jsonschema.validate(reply.json(), schema | {"components": document["components"]})


main()
