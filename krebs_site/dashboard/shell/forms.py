from django.forms.renderers import TemplatesSetting


class FormRenderer(TemplatesSetting):
    form_template_name = "shell/form.html"
    field_template_name = "shell/field.html"
