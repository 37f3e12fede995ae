# From the repository's root: docker build -f deploy/Dockerfile -t krebs .
ARG BASE=docker.io/library/python:3.11-slim-bookworm
FROM $BASE

# What agents find in their sandbox comes from this image. Add what your work needs. Playwright needs libatomic1.
RUN apt-get update \
    && apt-get install -y --no-install-recommends chromium curl git libatomic1 nodejs npm \
    && rm -rf /var/lib/apt/lists/*

COPY . /src
RUN python3 -m venv /opt/krebs && /opt/krebs/bin/pip install --no-cache-dir --constraint /src/constraints.txt '/src[browser,e2b]'
ENV PATH=/opt/krebs/bin:$PATH

RUN useradd --create-home --uid 1000 krebs && install -d -o krebs -m 700 /var/lib/krebs /var/cache/krebs
USER krebs
WORKDIR /home/krebs
ENV KREBS_HOME=/var/lib/krebs KREBS_CACHE=/var/cache/krebs HTTP_HOST=0.0.0.0
RUN python -c "from pathlib import Path; from krebs_site.launcher.programs import CORE; CORE.install(Path('$KREBS_CACHE'))"

VOLUME /var/lib/krebs
EXPOSE 3000
ENTRYPOINT ["krebs"]
CMD ["up"]
