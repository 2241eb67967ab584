# Paths that every policy denies, at any depth, in the workspace and on the host, in any letter case.
# A policy lifts them for paths of its choice with `secrets.except`.

# Each group is denied with its name as the reason. A group's `except` spares names within that group only.
names:
  env files:
    deny: [".env", ".env.*", "*.env", ".env-*", ".env_*", ".envrc", ".envrc.*", ".dev.vars", ".dev.vars.*"]
    except:
      - ".env{.,-,_}{example,sample,template,dist}"
      - ".env.*.{example,sample,template,dist}"
      - "{.envrc,.dev.vars}.{example,sample,template}"
  private keys and key stores:
    deny:
      - "id_{rsa,dsa,ecdsa,ed25519}{,_*,-*}"
      - "ssh_host_*_key"
    except: ["*.pub"]
  key files:
    deny: ["*.{pem,key,p8,p12,pfx,ppk,jks,keystore,kdbx}"]
    outside_dependencies_only: true
  token files:
    deny: [".netrc", "_netrc", ".npmrc", ".pypirc", ".git-credentials", ".pgpass", ".vault-token", ".htpasswd"]
  credential data:
    deny:
      - "{,.}credentials.json"
      - "secrets.{json,yaml,yml,toml}"
      - "{,*.}kubeconfig"
      - "kubeconfig.{yaml,yml}"
      - "*.tfstate"
      - "*.tfstate.*"
  shell histories:
    deny:
      - ".{bash,zsh,sh,ash,ksh,python,node_repl,psql,mysql,sqlite,rediscli,irb}_history"
      - ".{history,zhistory,histfile}"
      - "fish_history"

# These are matched against the whole path, so they hold when the workspace lies inside one of them.
places:
  credential folders:
    deny:
      - "**/.{ssh,gnupg,aws,azure,kube}/"
      - "**/.config/{gcloud,gh}/"
      - "**/.docker/config.json"
  git's copies of file content:
    deny: ["**/.git/**/{objects,lfs,rr-cache}/"]
  system secrets:
    deny: ["/etc/{,g}shadow{,-}", "{,/var}/run/secrets/"]

# An editor's or a backup's copy of a denied file is denied. These regular expressions find the marks of a copy;
# the name is judged again without them, and without a leading dot (Vim keeps id_rsa as .id_rsa.swp).
copies:
  - '^\.?#|#$'
  - '\.~\d+~$|~$'
  - '[._-](bak|backup|bkp|old|orig|save|saved|copy|rej|tmp|temp|sw[a-p]|un|dpkg-old|rpmsave)[._-]?\d*(?=(\.[a-z]+)?$)'
  - '[._-]\d[\d._-]*$'
  - '( - copy| copy| \(copy\))?( ?\(\d+\)| \d+)?(?=(\.[a-z]+)?$)'
