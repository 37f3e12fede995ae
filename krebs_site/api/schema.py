"""The OpenAPI description."""

from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ResolvedComponent

ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {
            "type": "object",
            "required": ["code", "message", "details"],
            "properties": {"code": {"type": "string"}, "message": {"type": "string"}, "details": {"type": "object"}},
        }
    },
}


class Schema(AutoSchema):
    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        if described := super().get_operation(*args, **kwargs):
            error = ResolvedComponent("Error", ResolvedComponent.SCHEMA, ERROR, "Error")
            self.registry.register_on_missing(error)
            refusal = {"description": "A refusal.", "content": {"application/json": {"schema": error.ref}}}
            described["responses"]["4XX"] = refusal
        return described


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = "krebs_site.api.authentication.BearerAuthentication"
    name = "token"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
