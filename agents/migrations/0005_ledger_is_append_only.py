from django.db import migrations

REFUSE_CHANGES = """
    CREATE FUNCTION agents_refuse_ledger_change() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        RAISE integrity_constraint_violation USING MESSAGE = 'An entry of the ledger cannot be changed or deleted.';
    END $$;
    CREATE TRIGGER ledger_is_append_only BEFORE UPDATE OR DELETE ON agents_ledgerentry
        FOR EACH ROW EXECUTE FUNCTION agents_refuse_ledger_change();
"""


class Migration(migrations.Migration):
    dependencies = [("agents", "0004_outbox_outputs_branches")]
    operations = [migrations.RunSQL([REFUSE_CHANGES], "DROP FUNCTION agents_refuse_ledger_change CASCADE")]
