"""The built-in secret paths, both ways."""

import pytest
from support import outcome

DENIED = """
    .my.cnf .mylogin.cnf pgpass.conf .pg_service.conf .cargo/credentials.toml .cargo/credentials .gem/credentials
    .s3cfg .terraformrc credentials.tfrc.json .vault_pass.txt svc.keytab .config/rclone/rclone.conf .codex/auth.json
    .hg/store/data/a.i .jj/repo/a .svn/pristine/a mirror.git/objects/ab/cd id_rsa_work id_ed25519-deploy.txt
    config/secrets.yml templates/.env .github/workflows/.env prod.env notexample.env .env.local .my.cnf.bak
    node_modules/p/.env node_modules/p/id_rsa
"""
NEEDED = """
    example.env sample.env app.example.env .example.env .env.schema .env.d.ts .env.example.local ios/.xcode.env
    src/id_rsa_parser.py .github/workflows/secrets.yml chart/templates/secrets.yaml chart/templates/db/secrets.yaml
    locales/en/credentials.json lib/site-packages/certifi/cacert.pem .cargo/config.toml my.cnf .hgignore auth.json
"""


@pytest.mark.parametrize("name", DENIED.split())
def test_a_credential_file_is_denied(live, gw, name):
    live.put(name)
    assert outcome(gw.read, name) == "denied"


@pytest.mark.parametrize("name", NEEDED.split())
def test_a_file_that_people_need_is_served(live, gw, name):
    live.put(name)
    assert outcome(gw.read, name) == "granted"
