import agents.models.agents
import agents.models.permissions
import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.core.validators
import django.db.models.deletion
import django.utils.timezone
import tools.encryption
import uuid
from decimal import Decimal
from django.conf import settings
from django.db import migrations, models

REFUSE_CHANGES = """
    CREATE FUNCTION agents_refuse_ledger_change() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        RAISE integrity_constraint_violation USING MESSAGE = 'An entry of the ledger cannot be changed or deleted.';
    END $$;
    CREATE TRIGGER ledger_is_append_only BEFORE UPDATE OR DELETE ON agents_ledgerentry
        FOR EACH ROW EXECUTE FUNCTION agents_refuse_ledger_change();
"""
# What is reserved of an agent's money, and what a run has spent. Being volatile, it reads past its caller's snapshot.
CLAIMS = """
    CREATE FUNCTION agents_claims(
        agent uuid, run uuid, run_is_capped boolean,
        OUT held_of_allowance numeric, OUT held_today numeric, OUT held_by_run numeric, OUT spent_by_run numeric
    ) VOLATILE LANGUAGE plpgsql AS $$
    BEGIN
        SELECT coalesce(sum(amount) FILTER (WHERE funded), 0), coalesce(sum(amount), 0),
               coalesce(sum(amount) FILTER (WHERE run_id = run), 0)
        INTO held_of_allowance, held_today, held_by_run FROM agents_reservation WHERE agent_id = agent;
        IF run_is_capped THEN
            SELECT coalesce(sum(amount), 0) INTO spent_by_run FROM agents_ledgerentry WHERE run_id = run;
        END IF;
    END $$
"""


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('auth', '0012_alter_user_first_name_max_length'),
        ('memory', '0001_initial'),
        ('tools', '0001_initial'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Agent',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('name', models.CharField(max_length=100)),
                ('model', models.CharField(max_length=200, validators=[django.core.validators.RegexValidator('\\A[\\w.-]+/\\S+\\Z', 'Name the model as provider/model, such as ollama/qwen3.')])),
                ('instructions', models.TextField(blank=True)),
                ('state', models.CharField(choices=[('creating', 'Creating'), ('initializing', 'Initializing'), ('ready', 'Ready'), ('busy', 'Busy'), ('thinking', 'Thinking'), ('waiting', 'Waiting'), ('paused', 'Paused'), ('stopping', 'Stopping'), ('stopped', 'Stopped'), ('error', 'Error'), ('hanging', 'Hanging'), ('orphaned', 'Orphaned'), ('terminated', 'Terminated')], default='creating', max_length=12)),
                ('autonomy_level', models.CharField(choices=[('manual', 'Manual: asks before every call'), ('semi_autonomous', 'Semi-autonomous: asks before dangerous calls'), ('autonomous', 'Autonomous: asks for what no allow list covers'), ('fully_autonomous', 'Fully autonomous: never asks')], default='semi_autonomous', max_length=16)),
                ('toolsets', models.JSONField(blank=True, default=agents.models.agents.default_toolsets)),
                ('skills', models.JSONField(blank=True, default=agents.models.agents.every_skill)),
                ('behavior', models.JSONField(blank=True, default=dict)),
                ('sandbox', models.JSONField(blank=True, default=dict)),
                ('backend', models.JSONField(blank=True, default=dict)),
                ('policy_version', models.PositiveIntegerField(default=0, editable=False)),
                ('revision', models.PositiveIntegerField(default=0, editable=False)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('memory', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='agents', to='memory.memory')),
                ('owner', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='agents', to=settings.AUTH_USER_MODEL)),
                ('workspace', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='agents', to='tools.workspace')),
            ],
        ),
        migrations.CreateModel(
            name='AuditEntry',
            fields=[
                ('number', models.PositiveBigIntegerField(primary_key=True, serialize=False)),
                ('created_at', models.DateTimeField(db_index=True)),
                ('actor', models.CharField(max_length=150)),
                ('action', models.CharField(max_length=50)),
                ('subject', models.CharField(max_length=300)),
                ('subject_id', models.CharField(max_length=100)),
                ('agent_id', models.UUIDField(db_index=True, null=True)),
                ('before', models.TextField()),
                ('after', models.TextField()),
                ('previous_hash', models.CharField(max_length=64)),
                ('hash', models.CharField(max_length=64)),
            ],
            options={
                'verbose_name_plural': 'audit entries',
            },
        ),
        migrations.CreateModel(
            name='Lane',
            fields=[
                ('name', models.CharField(max_length=10, primary_key=True, serialize=False)),
                ('limit', models.PositiveIntegerField(validators=[django.core.validators.MinValueValidator(1)])),
            ],
        ),
        migrations.CreateModel(
            name='ModelPrice',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('model', models.CharField(help_text='provider/model, or provider/* for all of its models.', max_length=200, unique=True, validators=[django.core.validators.RegexValidator('\\A[\\w.-]+/\\S+\\Z', 'Name the model as provider/model, such as ollama/qwen3.')])),
                ('input', models.DecimalField(decimal_places=8, help_text='US dollars for a million tokens.', max_digits=20, validators=[django.core.validators.MinValueValidator(0)])),
                ('output', models.DecimalField(decimal_places=8, max_digits=20, validators=[django.core.validators.MinValueValidator(0)])),
                ('cache_read', models.DecimalField(blank=True, decimal_places=8, help_text='Empty for the price of input.', max_digits=20, null=True, validators=[django.core.validators.MinValueValidator(0)])),
                ('cache_write', models.DecimalField(blank=True, decimal_places=8, help_text='Empty for the price of input.', max_digits=20, null=True, validators=[django.core.validators.MinValueValidator(0)])),
            ],
            options={
                'ordering': ['model'],
            },
        ),
        migrations.CreateModel(
            name='Prefix',
            fields=[
                ('digest', models.CharField(max_length=64, primary_key=True, serialize=False)),
                ('system', models.TextField()),
                ('tools', models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name='Process',
            fields=[
                ('id', models.UUIDField(primary_key=True, serialize=False)),
                ('role', models.CharField(choices=[('worker', 'Worker'), ('scheduler', 'Scheduler')], max_length=9)),
                ('name', models.CharField(max_length=300)),
                ('started_at', models.DateTimeField(auto_now_add=True)),
                ('seen_at', models.DateTimeField()),
            ],
            options={
                'verbose_name_plural': 'processes',
            },
        ),
        migrations.CreateModel(
            name='ProviderAccount',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.SlugField(help_text='Its models are named name/model.', unique=True)),
                ('kind', models.CharField(choices=[('anthropic', 'Anthropic'), ('openai', 'OpenAI'), ('deepseek', 'DeepSeek'), ('ollama', 'Ollama'), ('openai_compatible', 'OpenAI-compatible server')], max_length=20)),
                ('base_url', models.CharField(blank=True, help_text="Empty for the provider's usual address.", max_length=500)),
                ('api_key', tools.encryption.EncryptedTextField(blank=True)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
            ],
        ),
        migrations.CreateModel(
            name='AgentRole',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('role', models.CharField(choices=[('viewer', 'Viewer: reads'), ('operator', 'Operator: starts and stops runs'), ('approver', 'Approver: decides requests')], max_length=8)),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='roles', to='agents.agent')),
                ('group', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='agent_roles', to='auth.group')),
            ],
        ),
        migrations.CreateModel(
            name='ApiToken',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('name', models.CharField(max_length=100)),
                ('digest', models.CharField(editable=False, max_length=64, unique=True)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('last_used_at', models.DateTimeField(blank=True, null=True)),
                ('user', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='api_tokens', to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.CreateModel(
            name='Baseline',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('forbidden_tools', models.JSONField(blank=True, db_default=[], default=list, help_text='Tools that are always denied, such as code.*')),
                ('forbidden_paths', models.JSONField(blank=True, db_default=[], default=list, help_text='Paths that are hidden, such as secrets/ or *.pem')),
                ('read_only_paths', models.JSONField(blank=True, db_default=[], default=list, help_text='Paths that may be read but not changed.')),
                ('forbidden_domains', models.JSONField(blank=True, db_default=[], default=list, help_text='Hosts that are never reached, such as *.example.com')),
                ('forbidden_commands', models.JSONField(blank=True, db_default=[], default=list, help_text='Commands that are always denied, such as git push')),
                ('approvers_may_remember', models.BooleanField(default=False, help_text='Otherwise only administrators save rules.')),
                ('forbid_self_approval', models.BooleanField(default=False, help_text='Nobody approves a run that they started.')),
                ('version', models.PositiveIntegerField(default=0, editable=False)),
            ],
            options={
                'verbose_name': 'site-wide baseline',
                'verbose_name_plural': 'site-wide baseline',
                'constraints': [models.CheckConstraint(condition=models.Q(('id', 1)), name='one_baseline')],
            },
        ),
        migrations.CreateModel(
            name='Branch',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('name', models.CharField(max_length=100)),
                ('base', models.CharField(blank=True, max_length=64)),
                ('base_branch', models.TextField(blank=True)),
                ('remote', models.TextField(blank=True)),
                ('uncommitted_files', models.PositiveIntegerField(default=0)),
                ('commits', models.JSONField(blank=True, default=list)),
                ('diff', models.TextField(blank=True)),
                ('pull_request', models.TextField(blank=True)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('removed_at', models.DateTimeField(blank=True, null=True)),
                ('clone', models.OneToOneField(on_delete=django.db.models.deletion.PROTECT, related_name='branch', to='tools.workspace')),
                ('source', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='tools.workspace')),
            ],
            options={
                'verbose_name_plural': 'branches',
            },
        ),
        migrations.CreateModel(
            name='Destination',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('name', models.CharField(max_length=100, unique=True)),
                ('url', tools.encryption.EncryptedTextField()),
                ('topics', models.JSONField(blank=True, default=list)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('agents', models.ManyToManyField(blank=True, help_text='With none chosen, every agent.', related_name='+', to='agents.agent')),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='Ending',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('reason', models.CharField(choices=[('bankruptcy', 'Bankruptcy'), ('poor_performance', 'Poor performance'), ('retirement_hero', 'Retired as a hero'), ('retirement_age', 'Retired with age'), ('manual', "A person's decision")], max_length=16)),
                ('recallable', models.BooleanField()),
                ('in_hall_of_fame', models.BooleanField()),
                ('actor', models.CharField(max_length=150)),
                ('configuration', models.JSONField(default=dict)),
                ('record', models.JSONField(default=dict)),
                ('reclaimed', models.DecimalField(decimal_places=8, max_digits=20, null=True, validators=[django.core.validators.MinValueValidator(0)])),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('finished_at', models.DateTimeField(null=True)),
                ('recalled_at', models.DateTimeField(null=True)),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='endings', to='agents.agent')),
            ],
        ),
        migrations.CreateModel(
            name='PolicyVersion',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('number', models.PositiveIntegerField()),
                ('document', models.JSONField()),
                ('actor', models.CharField(max_length=150)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('agent', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='policy_versions', to='agents.agent')),
            ],
        ),
        migrations.CreateModel(
            name='Pool',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('name', models.CharField(error_messages={'unique': 'Another pool has this name.'}, max_length=100, unique=True)),
                ('balance', models.DecimalField(decimal_places=8, default=Decimal('0'), editable=False, max_digits=20, validators=[django.core.validators.MinValueValidator(0)])),
                ('open_ended', models.BooleanField(default=False, help_text='Deposit whatever an allowance lacks, when it is given.')),
                ('owners_may_fund', models.BooleanField(default=False, help_text='Owners may top up their agents from it and raise their caps.')),
                ('reviews', models.CharField(choices=[('off', 'Off'), ('propose', 'Propose endings, for a person to accept'), ('automatic', 'End agents without asking')], default='off', max_length=9)),
                ('review_days', models.PositiveSmallIntegerField(default=7, validators=[django.core.validators.MinValueValidator(1)], verbose_name='days between reviews')),
                ('minimum_runs', models.PositiveSmallIntegerField(default=5, help_text='An agent with fewer finished runs gets no score.', validators=[django.core.validators.MinValueValidator(1)])),
                ('next_review_at', models.DateTimeField(editable=False, null=True)),
                ('generation', models.PositiveIntegerField(default=0, editable=False)),
            ],
            options={
                'ordering': ['name'],
                'constraints': [models.CheckConstraint(condition=models.Q(('balance__gte', 0)), name='pool_is_not_overdrawn')],
            },
        ),
        migrations.CreateModel(
            name='LedgerEntry',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('kind', models.CharField(choices=[('deposit', 'Deposit'), ('withdrawal', 'Withdrawal'), ('allowance', 'Allowance'), ('top_up', 'Top-up'), ('reclaim', 'Reclaim'), ('spend', 'Spend'), ('uncapped', 'Spend, no allowance'), ('overrun', 'Billed beyond the allowance')], max_length=10)),
                ('amount', models.DecimalField(decimal_places=8, max_digits=20, validators=[django.core.validators.MinValueValidator(0)])),
                ('actor', models.CharField(db_default='', max_length=150)),
                ('note', models.CharField(db_default='', max_length=500)),
                ('run_id', models.UUIDField(db_index=True, null=True)),
                ('child_id', models.UUIDField(null=True)),
                ('model', models.CharField(db_default='', max_length=200)),
                ('reserved', models.DecimalField(decimal_places=8, max_digits=20, null=True, validators=[django.core.validators.MinValueValidator(0)])),
                ('basis', models.CharField(choices=[('', 'As the provider counted'), ('reservation', 'At its reservation: the provider gave no count'), ('unpriced', 'The model has no known price')], db_default='', max_length=11)),
                ('input_tokens', models.PositiveIntegerField(db_default=0)),
                ('output_tokens', models.PositiveIntegerField(db_default=0)),
                ('cache_read_tokens', models.PositiveIntegerField(db_default=0)),
                ('cache_write_tokens', models.PositiveIntegerField(db_default=0)),
                ('agent', models.ForeignKey(db_constraint=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='ledger', to='agents.agent')),
                ('pool', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='entries', to='agents.pool')),
            ],
            options={
                'verbose_name_plural': 'ledger entries',
            },
        ),
        migrations.CreateModel(
            name='RememberedRule',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('tool', models.CharField(max_length=200)),
                ('kind', models.CharField(max_length=10)),
                ('pattern', models.TextField(blank=True)),
                ('created_by', models.CharField(max_length=150)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='remembered_rules', to='agents.agent')),
            ],
        ),
        migrations.CreateModel(
            name='Reservation',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('run_id', models.UUIDField(null=True)),
                ('child_id', models.UUIDField(null=True)),
                ('model', models.CharField(max_length=200)),
                ('amount', models.DecimalField(decimal_places=8, max_digits=20, validators=[django.core.validators.MinValueValidator(0)])),
                ('priced', models.BooleanField()),
                ('capped', models.BooleanField()),
                ('funded', models.BooleanField()),
                ('expires_at', models.DateTimeField()),
                ('agent', models.ForeignKey(db_constraint=False, null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='reservations', to='agents.agent')),
            ],
        ),
        migrations.CreateModel(
            name='Review',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('generation', models.PositiveIntegerField()),
                ('standings', models.JSONField()),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('pool', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='past_reviews', to='agents.pool')),
            ],
        ),
        migrations.CreateModel(
            name='Proposal',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('reason', models.CharField(choices=[('bankruptcy', 'Bankruptcy'), ('poor_performance', 'Poor performance'), ('retirement_hero', 'Retired as a hero'), ('retirement_age', 'Retired with age'), ('manual', "A person's decision")], max_length=16)),
                ('evidence', models.CharField(max_length=300)),
                ('automatic', models.BooleanField()),
                ('status', models.CharField(choices=[('pending', 'Pending'), ('accepted', 'Accepted'), ('dismissed', 'Dismissed'), ('outdated', 'Outdated')], default='pending', max_length=9)),
                ('decided_by', models.CharField(blank=True, max_length=150)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='proposals', to='agents.agent')),
                ('review', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='proposals', to='agents.review')),
            ],
        ),
        migrations.CreateModel(
            name='Run',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('kind', models.CharField(choices=[('chat', 'Chat'), ('scheduled', 'Scheduled'), ('child', 'Child'), ('call', 'Call')], default='chat', max_length=9)),
                ('lane', models.CharField(default='main', max_length=10)),
                ('task', models.TextField()),
                ('idempotency_key', models.CharField(blank=True, max_length=255)),
                ('status', models.CharField(choices=[('queued', 'Queued'), ('thinking', 'Thinking'), ('busy', 'Busy'), ('waiting', 'Waiting'), ('paused', 'Paused'), ('hanging', 'Hanging'), ('completed', 'Completed'), ('failed', 'Failed'), ('cancelled', 'Cancelled')], default='queued', max_length=9)),
                ('ended_as', models.CharField(blank=True, max_length=9)),
                ('waiting_for', models.CharField(blank=True, max_length=20)),
                ('result', models.TextField(blank=True)),
                ('error', models.TextField(blank=True)),
                ('summary', models.TextField(blank=True)),
                ('recalled', models.JSONField(blank=True, default=list)),
                ('strategy', models.CharField(blank=True, max_length=20)),
                ('strategy_state', models.JSONField(blank=True, default=dict)),
                ('rating', models.PositiveSmallIntegerField(blank=True, null=True)),
                ('rating_note', models.TextField(blank=True)),
                ('digested', models.BooleanField(default=False, help_text='The memory has learnt from it.')),
                ('requested', models.CharField(blank=True, choices=[('pause', 'Pause'), ('cancel', 'Cancel')], max_length=6)),
                ('requested_by', models.CharField(blank=True, max_length=150)),
                ('inbox', models.JSONField(blank=True, default=list)),
                ('runnable_at', models.DateTimeField(blank=True, null=True)),
                ('holder', models.UUIDField(blank=True, null=True)),
                ('lease_until', models.DateTimeField(blank=True, null=True)),
                ('fence', models.PositiveIntegerField(default=0)),
                ('revision', models.PositiveIntegerField(default=0)),
                ('last_seq', models.PositiveIntegerField(default=0)),
                ('recorded', models.PositiveIntegerField(default=0)),
                ('hangs', models.PositiveSmallIntegerField(default=0)),
                ('failed_attempts', models.PositiveSmallIntegerField(default=0)),
                ('on_fallback', models.BooleanField(default=False)),
                ('model_paused', models.BooleanField(default=False)),
                ('context_full', models.BooleanField(default=False)),
                ('model', models.CharField(blank=True, max_length=200)),
                ('steps', models.PositiveIntegerField(default=0)),
                ('input_tokens', models.PositiveBigIntegerField(default=0)),
                ('output_tokens', models.PositiveBigIntegerField(default=0)),
                ('network_requests', models.PositiveIntegerField(default=0)),
                ('active_seconds', models.FloatField(default=0)),
                ('queued_seconds', models.FloatField(default=0)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('started_at', models.DateTimeField(blank=True, null=True)),
                ('finished_at', models.DateTimeField(blank=True, null=True)),
                ('pruned_at', models.DateTimeField(blank=True, null=True)),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='runs', to='agents.agent')),
                ('branch', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='runs', to='agents.branch')),
                ('created_by', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('parent', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='children', to='agents.run')),
                ('undoes', models.ForeignKey(blank=True, db_index=False, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='undos', to='agents.run')),
            ],
        ),
        migrations.CreateModel(
            name='Output',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('path', models.TextField()),
                ('size', models.PositiveIntegerField()),
                ('content', models.BinaryField()),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='outputs', to='agents.run')),
            ],
            options={
                'ordering': ['path'],
            },
        ),
        migrations.CreateModel(
            name='Notification',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('key', models.CharField(max_length=200)),
                ('recipient', models.CharField(max_length=254)),
                ('title', models.CharField(max_length=200)),
                ('body', models.TextField()),
                ('is_markdown', models.BooleanField(default=False)),
                ('status', models.CharField(choices=[('waiting', 'Waiting'), ('sent', 'Sent'), ('failed', 'Failed')], default='waiting', max_length=7)),
                ('attempts', models.PositiveSmallIntegerField(default=0)),
                ('next_attempt_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('error', models.TextField(blank=True)),
                ('created_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ('sent_at', models.DateTimeField(blank=True, null=True)),
                ('attachments', models.ManyToManyField(blank=True, related_name='+', to='agents.output')),
                ('run', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='notifications', to='agents.run')),
            ],
        ),
        migrations.CreateModel(
            name='Execution',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('execution_id', models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ('task_type', models.CharField(blank=True, max_length=9)),
                ('task_description', models.CharField(blank=True, max_length=200)),
                ('message_id', models.BigIntegerField(blank=True, null=True)),
                ('tool_id', models.CharField(max_length=200)),
                ('tool_name', models.CharField(blank=True, max_length=200)),
                ('tool_category', models.CharField(blank=True, max_length=50)),
                ('input', models.JSONField(default=dict)),
                ('output', models.JSONField(blank=True, null=True)),
                ('success', models.BooleanField(null=True)),
                ('exit_code', models.IntegerField(blank=True, null=True)),
                ('execution_time_ms', models.PositiveIntegerField(db_default=0, default=0)),
                ('memory_used_mb', models.DecimalField(blank=True, decimal_places=2, max_digits=10, null=True)),
                ('tokens_used', models.PositiveIntegerField(db_default=0, default=0)),
                ('status', models.CharField(choices=[('pending', 'Pending'), ('running', 'Running'), ('completed', 'Completed'), ('failed', 'Failed'), ('cancelled', 'Cancelled')], db_default='pending', default='pending', max_length=9)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('started_at', models.DateTimeField(blank=True, null=True)),
                ('completed_at', models.DateTimeField(blank=True, null=True)),
                ('verdict', models.CharField(blank=True, db_default='', default='', max_length=5)),
                ('rule', models.TextField(blank=True, db_default='', default='')),
                ('policy_version', models.PositiveIntegerField(db_default=0, default=0)),
                ('baseline_version', models.PositiveIntegerField(db_default=0, default=0)),
                ('paths', django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), blank=True, null=True, size=None)),
                ('hosts', django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), blank=True, null=True, size=None)),
                ('changed_paths', django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), blank=True, null=True, size=None)),
                ('started_by', models.CharField(blank=True, db_default='', default='', max_length=150)),
                ('approved_by', django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), blank=True, null=True, size=None)),
                ('denied_by', models.CharField(blank=True, db_default='', default='', max_length=150)),
                ('denial_reason', models.TextField(blank=True, db_default='', default='')),
                ('search_keys', django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), blank=True, null=True, size=None)),
                ('snapshot', models.JSONField(blank=True, null=True)),
                ('changes', models.JSONField(blank=True, null=True)),
                ('rating', models.PositiveSmallIntegerField(blank=True, null=True)),
                ('rating_note', models.TextField(blank=True, db_default='', default='')),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='executions', to='agents.agent')),
                ('memory', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='executions', to='memory.memory')),
                ('task', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='executions', to='agents.run')),
            ],
            options={
                'db_table': 'agent_executions',
            },
        ),
        migrations.CreateModel(
            name='Event',
            fields=[
                ('pk', models.CompositePrimaryKey('run', 'seq', blank=True, editable=False, primary_key=True, serialize=False)),
                ('seq', models.PositiveIntegerField()),
                ('type', models.CharField(max_length=30)),
                ('data', models.JSONField()),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='events', to='agents.run')),
            ],
        ),
        migrations.CreateModel(
            name='Confirmation',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('kind', models.CharField(choices=[('call', 'Call'), ('question', 'Question')], default='call', max_length=8)),
                ('status', models.CharField(choices=[('pending', 'Pending'), ('approved', 'Approved'), ('denied', 'Denied'), ('expired', 'Expired'), ('cancelled', 'Cancelled')], default='pending', max_length=9)),
                ('tool', models.CharField(max_length=200)),
                ('risk', models.CharField(max_length=9)),
                ('arguments', models.JSONField()),
                ('original_arguments', models.JSONField(blank=True, null=True)),
                ('reasons', models.JSONField(default=list, help_text='The rules that asked: outcome, rule and message.')),
                ('preview', models.JSONField(default=dict, help_text='The fields of tools.results.Preview.')),
                ('suggested_rules', models.JSONField(default=list, help_text='What approving and remembering would save.')),
                ('rehearsal_wanted', models.BooleanField(default=False)),
                ('rehearsal', models.JSONField(blank=True, null=True)),
                ('approvals_needed', models.PositiveSmallIntegerField(default=1)),
                ('votes', models.JSONField(blank=True, default=list)),
                ('confirmed_once', models.BooleanField(default=False)),
                ('decided_by', models.CharField(blank=True, max_length=150)),
                ('reason', models.TextField(blank=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('expires_at', models.DateTimeField()),
                ('decided_at', models.DateTimeField(blank=True, null=True)),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='confirmations', to='agents.agent')),
                ('execution', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='confirmations', to='agents.execution')),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='confirmations', to='agents.run')),
            ],
        ),
        migrations.CreateModel(
            name='Schedule',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('name', models.CharField(max_length=100)),
                ('task', models.TextField()),
                ('cron', models.CharField(max_length=300)),
                ('time_zone', models.CharField(default='UTC', max_length=60)),
                ('overlap', models.CharField(choices=[('skip', 'Skip the new time'), ('queue', 'Start when the last run ends'), ('replace', 'Stop the last run, then start')], default='skip', max_length=7)),
                ('catch_up', models.CharField(choices=[('latest', 'Run the latest once'), ('all', 'Run each in turn, up to the last ten'), ('none', 'Run none of them')], default='latest', max_length=6)),
                ('outputs', models.JSONField(blank=True, default=list)),
                ('recipients', models.JSONField(blank=True, default=list)),
                ('enabled', models.BooleanField(default=True)),
                ('next_due_at', models.DateTimeField(db_index=True, editable=False, null=True)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='schedules', to='agents.agent')),
                ('created_by', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.CreateModel(
            name='Occurrence',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('due_at', models.DateTimeField()),
                ('last_due_at', models.DateTimeField()),
                ('count', models.PositiveIntegerField(default=1)),
                ('outcome', models.CharField(choices=[('waiting', 'Waiting'), ('started', 'Started'), ('skipped', 'Skipped'), ('missed', 'Missed')], max_length=7)),
                ('reason', models.TextField(blank=True)),
                ('run', models.OneToOneField(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='occurrence', to='agents.run')),
                ('schedule', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='occurrences', to='agents.schedule')),
            ],
        ),
        migrations.CreateModel(
            name='Session',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('key', models.CharField(max_length=300)),
                ('title', models.CharField(blank=True, max_length=200)),
                ('model', models.CharField(blank=True, max_length=200)),
                ('model_override', models.CharField(blank=True, max_length=200)),
                ('thinking_level', models.CharField(blank=True, max_length=10)),
                ('verbosity', models.CharField(blank=True, max_length=10)),
                ('input_tokens', models.PositiveBigIntegerField(default=0)),
                ('output_tokens', models.PositiveBigIntegerField(default=0)),
                ('metadata', models.JSONField(blank=True, default=dict)),
                ('thinking_from', models.BigIntegerField(default=0, editable=False)),
                ('context_from', models.BigIntegerField(default=0, editable=False)),
                ('notices', models.JSONField(default=list, editable=False)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('updated_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='sessions', to='agents.agent')),
                ('prefix', models.ForeignKey(editable=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='agents.prefix')),
            ],
        ),
        migrations.AddField(
            model_name='run',
            name='session',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='runs', to='agents.session'),
        ),
        migrations.CreateModel(
            name='Message',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('role', models.CharField(max_length=9)),
                ('kind', models.CharField(choices=[('task', 'Task'), ('steer', 'Steer'), ('note', 'Note'), ('summary', 'Summary'), ('reply', 'Reply'), ('imported', 'Imported')], max_length=8)),
                ('content', models.TextField()),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('run', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='messages', to='agents.run')),
                ('session', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='messages', to='agents.session')),
            ],
        ),
        migrations.CreateModel(
            name='SignInLink',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', models.CharField(max_length=64, unique=True)),
                ('expires_at', models.DateTimeField()),
                ('user', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.CreateModel(
            name='StateChange',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('before', models.CharField(choices=[('creating', 'Creating'), ('initializing', 'Initializing'), ('ready', 'Ready'), ('busy', 'Busy'), ('thinking', 'Thinking'), ('waiting', 'Waiting'), ('paused', 'Paused'), ('stopping', 'Stopping'), ('stopped', 'Stopped'), ('error', 'Error'), ('hanging', 'Hanging'), ('orphaned', 'Orphaned'), ('terminated', 'Terminated')], max_length=12)),
                ('after', models.CharField(choices=[('creating', 'Creating'), ('initializing', 'Initializing'), ('ready', 'Ready'), ('busy', 'Busy'), ('thinking', 'Thinking'), ('waiting', 'Waiting'), ('paused', 'Paused'), ('stopping', 'Stopping'), ('stopped', 'Stopped'), ('error', 'Error'), ('hanging', 'Hanging'), ('orphaned', 'Orphaned'), ('terminated', 'Terminated')], max_length=12)),
                ('cause', models.TextField()),
                ('actor', models.CharField(max_length=150)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='state_changes', to='agents.agent')),
            ],
        ),
        migrations.CreateModel(
            name='ToolPermissions',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('forbidden_tools', models.JSONField(blank=True, db_default=[], default=list, help_text='Tools that are always denied, such as code.*')),
                ('forbidden_paths', models.JSONField(blank=True, db_default=[], default=list, help_text='Paths that are hidden, such as secrets/ or *.pem')),
                ('read_only_paths', models.JSONField(blank=True, db_default=[], default=list, help_text='Paths that may be read but not changed.')),
                ('forbidden_domains', models.JSONField(blank=True, db_default=[], default=list, help_text='Hosts that are never reached, such as *.example.com')),
                ('forbidden_commands', models.JSONField(blank=True, db_default=[], default=list, help_text='Commands that are always denied, such as git push')),
                ('permission_level', models.CharField(choices=[('basic', 'Basic: safe tools and a read-only workspace'), ('standard', 'Standard: every tool, sandboxed'), ('admin', 'Admin: may also run without a sandbox')], db_default='basic', default='basic', max_length=8)),
                ('allowed_tools', models.JSONField(blank=True, db_default=[], default=list, help_text='When there are entries, other tools ask.')),
                ('allowed_paths', models.JSONField(blank=True, db_default=[], default=list, help_text='When there are entries, other paths ask, and commands cannot see them.')),
                ('allowed_domains', models.JSONField(blank=True, db_default=[], default=list, help_text='The network is closed until a host is listed here.')),
                ('allowed_commands', models.JSONField(blank=True, db_default=[], default=list, help_text='Commands that run without a question, such as git status')),
                ('confirm_rules', models.JSONField(blank=True, db_default=['dangerous_ops'], default=agents.models.permissions.default_confirm_rules)),
                ('resource_threshold', models.FloatField(db_default=0.8, default=0.8, help_text='The share of a limit past which resource_usage asks.')),
                ('two_person_tools', models.JSONField(blank=True, db_default=[], default=list, help_text='Tools whose every call needs two different approvers.')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('agent', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='permissions', to='agents.agent')),
            ],
            options={
                'verbose_name': 'tool permissions',
                'verbose_name_plural': 'tool permissions',
                'db_table': 'tool_permissions',
            },
        ),
        migrations.CreateModel(
            name='Budget',
            fields=[
                ('agent', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='budget', serialize=False, to='agents.agent')),
                ('allowance', models.DecimalField(decimal_places=8, max_digits=20, null=True, validators=[django.core.validators.MinValueValidator(0)])),
                ('unspent', models.DecimalField(decimal_places=8, default=Decimal('0'), max_digits=20, validators=[django.core.validators.MinValueValidator(0)])),
                ('funded_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('run_cap', models.DecimalField(decimal_places=8, max_digits=20, null=True, validators=[django.core.validators.MinValueValidator(0)])),
                ('day_cap', models.DecimalField(decimal_places=8, max_digits=20, null=True, validators=[django.core.validators.MinValueValidator(0)])),
                ('day', models.DateField(null=True)),
                ('spent_that_day', models.DecimalField(decimal_places=8, default=Decimal('0'), max_digits=20, validators=[django.core.validators.MinValueValidator(0)])),
                ('empty_since', models.DateTimeField(null=True)),
                ('full_day', models.DateField(null=True)),
                ('awaited', models.BooleanField(default=False)),
                ('medals', models.PositiveIntegerField(default=0)),
                ('generations', models.PositiveIntegerField(default=0)),
                ('judged_until', models.DateTimeField(default=django.utils.timezone.now)),
                ('pool', models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='budgets', to='agents.pool')),
            ],
        ),
        migrations.AddConstraint(
            model_name='agent',
            constraint=models.UniqueConstraint(condition=models.Q(('state', 'terminated'), _negated=True), fields=('name',), name='one_living_agent_a_name', violation_error_message='Another agent has this name.'),
        ),
        migrations.AddConstraint(
            model_name='agentrole',
            constraint=models.UniqueConstraint(fields=('agent', 'group', 'role'), name='one_row_a_role'),
        ),
        migrations.AddConstraint(
            model_name='ending',
            constraint=models.UniqueConstraint(condition=models.Q(('recalled_at', None)), fields=('agent',), name='one_ending_a_life'),
        ),
        migrations.AddConstraint(
            model_name='policyversion',
            constraint=models.UniqueConstraint(fields=('agent', 'number'), name='one_policy_a_number', nulls_distinct=False),
        ),
        migrations.AddIndex(
            model_name='ledgerentry',
            index=django.contrib.postgres.indexes.BrinIndex(autosummarize=True, fields=['created_at'], name='ledger_by_time'),
        ),
        migrations.AddIndex(
            model_name='ledgerentry',
            index=models.Index(condition=models.Q(('pool__isnull', False)), fields=['pool'], name='ledger_by_pool'),
        ),
        migrations.AddConstraint(
            model_name='ledgerentry',
            constraint=models.CheckConstraint(condition=models.Q(('amount__gte', 0)), name='entry_is_not_negative'),
        ),
        migrations.AddConstraint(
            model_name='review',
            constraint=models.UniqueConstraint(fields=('pool', 'generation'), name='one_review_a_generation'),
        ),
        migrations.AddConstraint(
            model_name='output',
            constraint=models.UniqueConstraint(fields=('run', 'path'), name='one_output_a_path'),
        ),
        migrations.AddIndex(
            model_name='notification',
            index=models.Index(condition=models.Q(('status', 'waiting')), fields=['next_attempt_at'], name='outbox'),
        ),
        migrations.AddConstraint(
            model_name='notification',
            constraint=models.UniqueConstraint(fields=('key', 'recipient'), name='one_notification_an_occasion'),
        ),
        migrations.AddIndex(
            model_name='execution',
            index=models.Index(fields=['agent', 'id'], name='executions_by_agent'),
        ),
        migrations.AddIndex(
            model_name='execution',
            index=models.Index(fields=['task', 'id'], name='executions_by_run'),
        ),
        migrations.AddIndex(
            model_name='execution',
            index=models.Index(fields=['tool_id'], name='executions_by_tool'),
        ),
        migrations.AddIndex(
            model_name='execution',
            index=models.Index(fields=['status'], name='executions_by_status'),
        ),
        migrations.AddIndex(
            model_name='execution',
            index=models.Index(fields=['created_at'], name='executions_by_time'),
        ),
        migrations.AddIndex(
            model_name='execution',
            index=models.Index(condition=models.Q(('verdict__in', ['ask', 'deny'])), fields=['verdict'], name='questioned_calls'),
        ),
        migrations.AddIndex(
            model_name='execution',
            index=django.contrib.postgres.indexes.GinIndex(condition=models.Q(('search_keys__isnull', False)), fields=['search_keys'], name='executions_by_key'),
        ),
        migrations.AddIndex(
            model_name='confirmation',
            index=models.Index(fields=['-created_at'], name='confirmations_by_time'),
        ),
        migrations.AddIndex(
            model_name='confirmation',
            index=models.Index(condition=models.Q(('status', 'pending')), fields=['expires_at'], name='pending_confirmations'),
        ),
        migrations.AddConstraint(
            model_name='confirmation',
            constraint=models.UniqueConstraint(condition=models.Q(('status', 'pending')), fields=('execution',), name='one_request_a_call'),
        ),
        migrations.AddIndex(
            model_name='occurrence',
            index=models.Index(condition=models.Q(('outcome', 'waiting')), fields=['schedule'], name='waiting_occurrences'),
        ),
        migrations.AddConstraint(
            model_name='occurrence',
            constraint=models.UniqueConstraint(fields=('schedule', 'due_at'), name='one_occurrence_a_due_time'),
        ),
        migrations.AddConstraint(
            model_name='session',
            constraint=models.UniqueConstraint(fields=('agent', 'key'), name='one_session_a_key'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(fields=['-created_at'], name='runs_by_time'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(fields=['kind', '-created_at'], name='runs_by_kind'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(fields=['ended_as', '-created_at'], name='runs_by_ending'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(fields=['agent', '-created_at'], name='runs_by_agent'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('finished_at', None)), fields=['agent'], name='live_runs_by_agent'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('runnable_at__isnull', False)), fields=['lane', 'runnable_at'], name='runnable'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('holder__isnull', False)), fields=['lane'], name='held_runs'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('finished_at', None), ('parent__isnull', False)), fields=['parent'], name='live_children'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('undoes__isnull', False)), fields=['undoes'], name='undos'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('digested', False), models.Q(('finished_at', None), _negated=True)), fields=['finished_at'], name='undigested_runs'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('pruned_at', None), models.Q(('finished_at', None), _negated=True)), fields=['finished_at'], name='unpruned_runs'),
        ),
        migrations.AddConstraint(
            model_name='run',
            constraint=models.UniqueConstraint(condition=models.Q(('idempotency_key', ''), _negated=True), fields=('created_by', 'idempotency_key'), name='one_run_an_idempotency_key', nulls_distinct=False),
        ),
        migrations.AddConstraint(
            model_name='budget',
            constraint=models.CheckConstraint(condition=models.Q(('unspent__gte', 0)), name='budget_is_not_overdrawn'),
        ),
        migrations.RunSQL([REFUSE_CHANGES], "DROP FUNCTION agents_refuse_ledger_change CASCADE"),
        migrations.RunSQL([CLAIMS], "DROP FUNCTION agents_claims"),
    ]
