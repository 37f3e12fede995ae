import django.core.validators
import django.db.models.deletion
import tools.encryption
import tools.models.secrets
import uuid
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('memory', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='DatabaseConnection',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.SlugField(help_text='What agents call it, such as sales.', unique=True)),
                ('description', models.CharField(blank=True, help_text='Agents read this.', max_length=300)),
                ('kind', models.CharField(choices=[('postgresql', 'PostgreSQL'), ('sqlite', 'SQLite')], default='postgresql', max_length=20)),
                ('database', models.CharField(help_text='Its name, or for SQLite the whole path of its file.', max_length=1000)),
                ('host', models.CharField(blank=True, max_length=255)),
                ('port', models.PositiveIntegerField(default=5432)),
                ('user', models.CharField(blank=True, max_length=100)),
                ('password', tools.encryption.EncryptedTextField(blank=True)),
                ('sslmode', models.CharField(choices=[('prefer', 'If the server offers it'), ('require', 'Required'), ('verify-full', 'Required, with a trusted certificate')], default='prefer', max_length=20, verbose_name='encryption')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='McpServer',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(help_text='Its tools are called mcp.NAME.TOOL, so the name cannot be changed later.', max_length=24, unique=True, validators=[django.core.validators.RegexValidator('^[a-z][a-z0-9-]*\\Z', 'Use small letters, digits and hyphens.')])),
                ('enabled', models.BooleanField(default=True)),
                ('transport', models.CharField(choices=[('stdio', 'A command (stdio)'), ('http', 'A URL (streamable HTTP)')], default='stdio', max_length=5)),
                ('timeout', models.PositiveIntegerField(default=60, help_text="Seconds for one call, with the server's start.", validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(3600)], verbose_name='time-out')),
                ('command', models.TextField(blank=True, help_text='Such as /opt/mcp/bin/mcp-server-git. No shell reads it.')),
                ('workspace_access', models.CharField(choices=[('none', 'It does not see the workspace'), ('read', 'It reads the workspace'), ('write', 'It reads and changes the workspace')], default='none', help_text="The calling agent's, under its path rules. A tool marked safe can never change it.", max_length=5, verbose_name='workspace')),
                ('environment', models.TextField(blank=True, help_text='NAME=value on each line. {{TOKEN}} stands for that secret.')),
                ('folders', models.TextField(blank=True, help_text='More folders of the host that it may read, one on each line.')),
                ('domains', models.TextField(blank=True, help_text='The hosts that it may reach, one on each line.')),
                ('url', models.CharField(blank=True, max_length=2000, verbose_name='URL')),
                ('headers', models.TextField(blank=True, help_text='One on each line, such as Authorization: Bearer {{TOKEN}}')),
                ('problem', models.TextField(blank=True, editable=False)),
                ('fetched_at', models.DateTimeField(editable=False, null=True, verbose_name='tools fetched')),
            ],
            options={
                'verbose_name': 'MCP server',
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='Secret',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(help_text="The variable's name, such as GITHUB_TOKEN.", max_length=100, unique=True, validators=[django.core.validators.RegexValidator('^[A-Za-z_][A-Za-z0-9_]*\\Z', 'Use letters, digits and underscores.'), tools.models.secrets.validate_not_reserved])),
                ('description', models.CharField(blank=True, max_length=300)),
                ('value', tools.encryption.EncryptedTextField(validators=[django.core.validators.MinLengthValidator(6)])),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='McpTool',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.TextField()),
                ('wire_name', models.CharField(max_length=64, unique=True)),
                ('description', models.TextField(blank=True)),
                ('input_schema', models.TextField()),
                ('digest', models.CharField(max_length=64)),
                ('enabled', models.BooleanField(default=True)),
                ('risk', models.CharField(choices=[('safe', 'safe'), ('medium', 'medium'), ('dangerous', 'dangerous')], default='dangerous', max_length=9)),
                ('server', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='tools', to='tools.mcpserver')),
            ],
            options={
                'verbose_name': 'tool',
                'ordering': ['wire_name'],
            },
        ),
        migrations.CreateModel(
            name='StoredFile',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('namespace', models.CharField(max_length=255)),
                ('folder', models.TextField()),
                ('name', models.TextField()),
                ('is_folder', models.BooleanField(default=False)),
                ('content', models.BinaryField(default=b'')),
                ('size', models.PositiveBigIntegerField(default=0)),
                ('digest', models.CharField(blank=True, max_length=64)),
                ('updated_at', models.DateTimeField(auto_now=True)),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('namespace', 'folder', 'name'), name='one_stored_file_a_path')],
            },
        ),
        migrations.CreateModel(
            name='Workspace',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('host_path', models.TextField(blank=True, help_text='A real path on the host. Empty for one that Krebs manages.')),
                ('writer', models.UUIDField(blank=True, editable=False, null=True)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
            ],
            options={
                'constraints': [models.UniqueConstraint(condition=models.Q(('host_path', ''), _negated=True), fields=('host_path',), name='one_workspace_a_path')],
            },
        ),
        migrations.CreateModel(
            name='Grant',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('agent_id', models.UUIDField(db_index=True, verbose_name='agent')),
                ('tools', models.CharField(help_text="A tool's id, or a pattern such as code.*", max_length=200, validators=[tools.models.secrets.validate_tool_pattern])),
                ('writable', models.BooleanField(default=False, verbose_name='may change the database')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('connection', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='grants', to='tools.databaseconnection')),
                ('secret', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='grants', to='tools.secret')),
            ],
            options={
                'constraints': [models.CheckConstraint(condition=models.Q(('secret', None), ('connection', None), _connector='XOR'), name='grant_is_of_one_thing')],
            },
        ),
        migrations.CreateModel(
            name='ToolUsageStats',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('tool_id', models.CharField(max_length=200)),
                ('total_uses', models.PositiveIntegerField(db_default=0, default=0)),
                ('successful_uses', models.PositiveIntegerField(db_default=0, default=0)),
                ('failed_uses', models.PositiveIntegerField(db_default=0, default=0)),
                ('proficiency_level', models.DecimalField(db_default=0, db_index=True, decimal_places=2, default=0, max_digits=3)),
                ('total_practice_time', models.PositiveBigIntegerField(db_default=0, default=0, verbose_name='total practice time (ms)')),
                ('last_used_at', models.DateTimeField(blank=True, null=True)),
                ('last_success_at', models.DateTimeField(blank=True, null=True)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('updated_at', models.DateTimeField(auto_now=True)),
                ('memory', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='tool_usage', to='memory.memory')),
            ],
            options={
                'verbose_name_plural': 'tool usage statistics',
                'db_table': 'tool_usage_stats',
                'constraints': [models.UniqueConstraint(fields=('tool_id', 'memory'), name='one_row_a_tool_and_memory')],
            },
        ),
    ]
