import django.contrib.postgres.fields
import django.db.models.deletion
import django.utils.timezone
import pgvector.django.halfvec
import uuid
from django.conf import settings
from django.db import migrations, models

INSIST = """
    CREATE FUNCTION insist(fact boolean) RETURNS boolean VOLATILE LANGUAGE plpgsql AS $$
    BEGIN
        IF fact IS NOT TRUE THEN
            RAISE serialization_failure USING MESSAGE = 'A row changed meanwhile. Krebs reads it and tries again.';
        END IF;
        RETURN true;
    END $$
"""


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RunSQL([INSIST], "DROP FUNCTION insist"),
        pgvector.django.VectorExtension(),
        migrations.CreateModel(
            name='EmbeddingModel',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('provider', models.CharField(max_length=200)),
                ('endpoint', models.CharField(blank=True, max_length=1000)),
                ('name', models.CharField(max_length=200)),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('provider', 'endpoint', 'name'), name='one_embedding_model')],
            },
        ),
        migrations.CreateModel(
            name='Memory',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ('name', models.CharField(max_length=200)),
                ('folder', models.TextField(blank=True, help_text='A host directory. Empty for one that Krebs manages.')),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('file_count', models.PositiveIntegerField(default=0, editable=False)),
                ('chunk_count', models.PositiveIntegerField(default=0, editable=False)),
                ('term_count', models.PositiveBigIntegerField(default=0, editable=False)),
                ('syncs_requested', models.PositiveBigIntegerField(default=0, editable=False)),
                ('syncs_done', models.PositiveBigIntegerField(default=0, editable=False)),
                ('files_to_scan', models.PositiveIntegerField(default=0, editable=False)),
                ('files_scanned', models.PositiveIntegerField(default=0, editable=False)),
                ('scan_problem', models.TextField(blank=True, editable=False)),
                ('synced_at', models.DateTimeField(editable=False, null=True)),
                ('awaits_embedding', models.BooleanField(default=False, editable=False)),
                ('embedder_problem', models.TextField(blank=True, editable=False)),
                ('embedding_model', models.ForeignKey(editable=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='memory.embeddingmodel')),
                ('owner', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
            options={
                'verbose_name_plural': 'memories',
            },
        ),
        migrations.CreateModel(
            name='NoteFile',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('path', models.TextField()),
                ('size', models.PositiveBigIntegerField(default=0)),
                ('stamp', models.CharField(blank=True, max_length=100)),
                ('digest', models.CharField(blank=True, max_length=64)),
                ('chunking', models.CharField(blank=True, max_length=40)),
                ('problem', models.TextField(blank=True, help_text='Why it cannot be read.')),
                ('indexed_at', models.DateTimeField(auto_now=True)),
                ('memory', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='files', to='memory.memory')),
            ],
            options={
                'ordering': ['path'],
            },
        ),
        migrations.CreateModel(
            name='Chunk',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('position', models.IntegerField()),
                ('start_line', models.IntegerField()),
                ('end_line', models.IntegerField()),
                ('overlap', models.IntegerField(default=0)),
                ('partial', models.BooleanField(default=False)),
                ('heading', models.TextField(blank=True)),
                ('text', models.TextField()),
                ('digest', models.UUIDField()),
                ('terms', models.TextField()),
                ('embedded_by', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='memory.embeddingmodel')),
                ('memory', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='chunks', to='memory.memory')),
                ('file', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='chunks', to='memory.notefile')),
            ],
        ),
        migrations.CreateModel(
            name='PostingBlock',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('term', models.TextField(db_collation='C')),
                ('block', models.BigIntegerField()),
                ('entries', models.BinaryField()),
                ('memory', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='memory.memory')),
            ],
        ),
        migrations.CreateModel(
            name='Experience',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('failure', 'Failure'), ('success', 'Success'), ('denial', 'Denial'), ('rating', 'Rating'), ('insight', 'Insight')], max_length=20)),
                ('tool_id', models.CharField(blank=True, max_length=200)),
                ('task', models.TextField(help_text='The latest task on which it happened.')),
                ('situation', models.TextField()),
                ('lesson', models.TextField(blank=True)),
                ('importance', models.FloatField(default=0.5)),
                ('occurrences', models.PositiveIntegerField(default=1)),
                ('run_id', models.UUIDField(blank=True, null=True)),
                ('created_at', models.DateTimeField(auto_now_add=True)),
                ('last_seen_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('fingerprint', models.UUIDField(editable=False)),
                ('terms', django.contrib.postgres.fields.ArrayField(base_field=models.TextField(), default=list, editable=False, size=None)),
                ('vector', pgvector.django.halfvec.HalfVectorField(editable=False, null=True)),
                ('embedded_by', models.ForeignKey(editable=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='memory.embeddingmodel')),
                ('memory', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='experiences', to='memory.memory')),
            ],
            options={
                'ordering': ['-last_seen_at'],
                'constraints': [models.UniqueConstraint(fields=('memory', 'fingerprint'), name='repeats_are_merged')],
            },
        ),
        migrations.CreateModel(
            name='Embedding',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', models.UUIDField()),
                ('vector', pgvector.django.halfvec.HalfVectorField()),
                ('model', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='memory.embeddingmodel')),
                ('memory', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='embeddings', to='memory.memory')),
            ],
            options={
                'indexes': [models.Index(fields=['digest'], name='vectors_by_text')],
                'constraints': [models.UniqueConstraint(fields=('memory', 'model', 'digest'), name='one_vector_a_text')],
            },
        ),
        migrations.AddConstraint(
            model_name='notefile',
            constraint=models.UniqueConstraint(fields=('memory', 'path'), name='one_note_a_path'),
        ),
        migrations.AddIndex(
            model_name='chunk',
            index=models.Index(fields=['file', 'position'], name='chunks_in_order'),
        ),
        migrations.AddIndex(
            model_name='chunk',
            index=models.Index(fields=['memory', 'digest'], name='chunks_by_text'),
        ),
        migrations.AddIndex(
            model_name='chunk',
            index=models.Index(condition=models.Q(('embedded_by', None)), fields=['memory', 'id'], name='chunks_to_embed'),
        ),
        migrations.AddConstraint(
            model_name='postingblock',
            constraint=models.UniqueConstraint(fields=('memory', 'term', 'block'), name='one_posting_block'),
        ),
    ]
