import re

from django.core.exceptions import ValidationError
from django.core.validators import MinLengthValidator, RegexValidator
from django.db import models

from tools.encryption import EncryptedTextField
from tools.masking import MIN_LENGTH
from tools.models.connections import DatabaseConnection
from tools.policy import pattern_problem


def validate_not_reserved(name: str) -> None:
    if re.fullmatch(r"PATH|HOME|ENV|BASH_ENV|LD_\w+|(HTTPS?|ALL|NO)_PROXY", name, re.IGNORECASE):
        raise ValidationError(f"{name} changes how commands run. Choose another name.")


def validate_tool_pattern(pattern: str) -> None:
    if problem := pattern_problem("allowed_tools", pattern):
        raise ValidationError(problem)


class Secret(models.Model):
    """A value that tools can be granted, as an environment variable or in a header."""

    name = models.CharField(
        max_length=100,
        unique=True,
        validators=[
            RegexValidator(r"^[A-Za-z_][A-Za-z0-9_]*\Z", "Use letters, digits and underscores."),
            validate_not_reserved,
        ],
        help_text="The variable's name, such as GITHUB_TOKEN.",
    )
    description = models.CharField(max_length=300, blank=True)
    value = EncryptedTextField(validators=[MinLengthValidator(MIN_LENGTH)])
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Grant(models.Model):
    """Lets some of one agent's tools use a secret or a database."""

    agent_id = models.UUIDField("agent", db_index=True)
    tools = models.CharField(
        max_length=200, validators=[validate_tool_pattern], help_text="A tool's id, or a pattern such as code.*"
    )
    secret = models.ForeignKey(Secret, models.CASCADE, null=True, blank=True, related_name="grants")
    connection = models.ForeignKey(DatabaseConnection, models.CASCADE, null=True, blank=True, related_name="grants")
    writable = models.BooleanField("may change the database", default=False)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=models.Q(secret=None) ^ models.Q(connection=None), name="grant_is_of_one_thing"
            )
        ]

    def __str__(self) -> str:
        return f"{self.secret or self.connection} for {self.tools}"
