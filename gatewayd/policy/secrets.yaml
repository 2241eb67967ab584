# Paths that every policy denies, at any depth, in the workspace and on the host, in any letter case.
# A policy lifts them for paths of its choice with `secrets.except`.

# Each group is denied with its name as the reason. A group's `except` spares names within that group only.
names:
  env files:
    deny: [".env", ".env.*", "*.env", ".env-*", ".env_*", ".envrc", ".envrc.*", ".dev.vars", ".dev.vars.*"]
    except:
      - ".env{.,-,_}{example,sample,template,dist,schema}"
      - ".env.*.{example,sample,template,dist}"
      - ".env.{example,sample,template}.{local,development,production,test}"
      - ".env.d.ts"
      - "{,.,*.,*-,*_}{example,sample,template}.env"
      - ".xcode.env"
      - "{.envrc,.dev.vars}.{example,sample,template}"
  private keys:
    deny:
      - "id_{rsa,dsa,ecdsa,ed25519}{,_*,-*}"
      - "ssh_host_*_key"
    except: ["*.{pub,py,rb,go,rs,js,ts,java,kt,cs,php,c,h,cpp,md}"]
  key files:
    deny: ["*.{pem,key,p8,p12,pfx,ppk,jks,keystore,kdbx}"]
    outside_dependencies_only: true
  key stores:
    deny: ["*.{keytab,keychain,keychain-db}", "secring.{gpg,pgp}", "key{3,4}.db"]
  token files:
    deny: [".netrc", "_netrc", ".npmrc", ".pypirc", ".git-credentials", ".vault-token", ".htpasswd"]
  tools' settings that hold a login:
    deny:
      - ".{htdigest,dockercfg,terraformrc,authinfo,smbcredentials,s3cfg,boto,passwd-s3fs,databrickscfg,msmtprc}"
      - ".vault{_,-}pass{,word}{,.txt}"
  database logins:
    deny: [".pgpass", "pgpass.conf", ".pg_service.conf", ".my.cnf", ".mylogin.cnf"]
  credential data:
    deny:
      - "{,.}credentials.json"
      - "{application_default_credentials,credentials.tfrc}.json"
      - "secrets.{json,yaml,yml,toml}"
      - "{,*.}kubeconfig"
      - "kubeconfig.{yaml,yml}"
      - "*.tfstate"
      - "*.tfstate.*"
    # A workflow, a Helm chart's template and a translation only speak of secrets.
    except:
      - "**/.github/workflows/secrets.{yaml,yml}"
      - "**/templates/**/secrets.{yaml,yml}"
      - "**/{locales,i18n}/**/{credentials,secrets}.json"
  shell histories:
    deny:
      - ".{bash,zsh,sh,ash,ksh,python,node_repl,psql,mysql,sqlite,rediscli,irb}_history"
      - ".{history,zhistory,histfile}"
      - ".{mariadb_history,dbshell}"
      - "fish_history"
      - "ConsoleHost_history.txt"

# These are matched against the whole path, so they hold when the workspace lies inside one of them.
places:
  credential folders:
    deny:
      - "**/.{ssh,gnupg,aws,azure,kube}/"
      - "**/.{oci,password-store}/"
      - "**/.config/{gcloud,gh}/"
      - "**/.config/{glab-cli,doctl,op,rclone,github-copilot,sops}/"
      - "**/.local/share/keyrings/"
  tools' logins:
    deny:
      - "**/.docker/config.json"
      - "**/.{cargo,gem}/credentials{,.toml}"
      - "**/.config/{git/credentials,hub}"
      - "**/{.codex,.composer,.config/composer,.config/containers}/auth.json"
      - "**/.config/pypoetry/auth.toml"
      - "**/.gemini/oauth_creds.json"
      - "**/{.cache/,.}huggingface/{token,stored_tokens}"
      - "**/.m2/settings-security.xml"
  version control's copies of file content:
    deny:
      - "**/.git/**/{objects,lfs,rr-cache}/"
      - "**/?*.git/**/{objects,lfs,rr-cache}/"
      - "**/.{hg,jj,svn,bzr}/"
  system secrets:
    deny: ["/etc/{,g}shadow{,-}", "{,/var}/run/secrets/", "/etc/ssl/private/"]

# An editor's or a backup's copy of a denied file is denied. These regular expressions find the marks of a copy;
# the name is judged again without them, and without a leading dot (Vim keeps id_rsa as .id_rsa.swp).
copies:
  - '^\.?#|#$'
  - '\.~\d+~$|~$'
  - '[._-](bak|backup|bkp|old|orig|save|saved|copy|rej|tmp|temp|sw[a-p]|un|dpkg-old|rpmsave)[._-]?\d*(?=(\.[a-z]+)?$)'
  - '[._-]\d[\d._-]*$'
  - '( - copy| copy| \(copy\))?( ?\(\d+\)| \d+)?(?=(\.[a-z]+)?$)'
