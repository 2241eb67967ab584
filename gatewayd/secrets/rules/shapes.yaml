# Credentials that their own shape gives away, besides those of providers.yaml. They are masked in dependency
# folders too. names.yaml explains how a form is written.

parts:
  # Up to and including the "//" of a URL, also as PHP's JSON spells it.
  scheme: '[a-z0-9]:\\?/\\?/'
  host: '[\w\[$%{(][\w.\[\]$%{}-]*(?:[\s/:,;?)<>"''`\\(]|$)'
  end: '(?:[^\w+/=-]|$)'
  # Four Base64 characters that stand for three bytes of text.
  encoded text: '(?-i:[CDI-Za-f][AC-HQS-Xg-nw-z0-3][ABEFIJMNQRUVYZcdghklopstwx014589][\w+/-])'

forms:
  - rule: private-key
    read: key block
    match:
      - '(?-i:BEGIN[ A-Z0-9]*(?:PRIVATE KEY(?: BLOCK)?|OpenVPN Static key V1|tls-crypt-v2 [a-z]+ key)) ?----(?P<at>-?)'
      - 'Private-Lines: (?P<at>\d)'
      # A body without its marker lines: PKCS #8 (RSA, EC, Ed25519), PKCS #1, SEC 1 and OpenSSH.
      - '(?-i)(?P<at>MII...IBADANBgkqhkiG9w0BAQEFAAS|MI[GH].AgEAMB[AM]GByqGSM49|MC4CAQAwBQYDK2V[uw]BCIEI)'
      - '(?-i)(?P<at>MII...IBAAK[BC][Ag][QgY]|MHcCAQEEI|b3BlbnNzaC1rZXktdjEAAAAA)'

  - rule: private-key
    read: private numbers
    match:
      - '"kty\\?" ?(?P<at>:)'
      - '<RSAKeyValue(?P<at>>)'

  - rule: url-password
    accept: anything
    match:
      - '{scheme}(?P<user>[^\s/:"''`<>]*):(?P<value>[^\s/"''`<>]+)@(?P<host>{host})'
      - '{scheme}(?P<user>[\w.%+-]*):(?P<value>(?:\d*[a-z+=_!*~-][^\s/@"''`<>]*)?/[^\s@"''`<>]*)@(?P<host>{host})'
      # Go's MySQL driver, and Oracle's.
      - '(?P<user>[\w.-]+):(?P<value>[^\s:"''`]+)@(?:tcp|unix)\('
      - 'oracle:(?:thin|oci):(?P<user>\w+)/(?P<value>[^\s@"''`]+)@'

  - rule: url-token
    accept: token
    match:
      - '(?:https?|git|ssh|nats)://(?P<value>[\w.~%+=-]{16,})(?::|:x-oauth-basic|:x|:api_token)?@(?P<host>{host})'

  - rule: webhook
    accept: token
    match:
      - 'discord(?:app)?\.com/api/webhooks/\d+/(?P<value>[\w-]+){end}'
      - 'hooks\.slack\.com/services/(?P<value>\w+/\w+/\w+){end}'
      - 'api\.telegram\.org/(?:file/)?bot(?P<value>\d+:[\w-]+)[^\w-]'
      - '(?:\.infura\.io/(?:ws/)?v3|\.alchemy(?:api)?\.(?:com|io)/v2|hc-ping\.com)/(?P<value>[\w-]+)(?:[^\w-]|$)'

  - rule: aws-secret-access-key
    accept: token
    match:
      - 'secret_?access_?key\\?["'']?\s*[:=]\s*\\?["'']?(?P<value>[a-z0-9+/]{40}){end}'
      - '(?-i:A[KS]IA[A-Z0-9]{16})["'']?[,:;|\s]+["'']?(?P<value>[a-z0-9+/]{40}){end}'

  - rule: twilio-auth-token
    accept: token
    match: ['(?-i:\bAC[0-9a-f]{32})["'']?[,:]\s*["'']?(?P<value>[0-9a-f]{32}){end}']

  - rule: azure-key
    accept: token
    match:
      - '(?-i:AccountKey|SharedAccessKey)=(?P<value>[a-z0-9+/]+=+)(?:[^=]|$)'

  - rule: stripe-webhook-secret
    accept: token
    match: ['(?-i)(?P<value>whsec_[A-Za-z0-9+/=]+){end}']

  - rule: google-oauth
    accept: token
    match: ['(?-i)\b(?P<value>(?:GOCSPX-|ya29\.|1//0)[\w.-]{24,})(?:[^\w.-]|$)']

  - rule: api-key
    accept: token
    match: ['(?-i)\b(?P<value>sk-(?:ant|proj|svcacct|or)-[\w-]{24,})(?:[^\w-]|$)']

  - rule: vault-service-token
    accept: token
    match: ['(?-i)\b(?P<value>hvs\.[\w-]{24,})(?:[^\w-]|$)']

  - rule: gatewayd-token
    accept: token
    match: ['(?-i)(?P<value>gwd_[0-9a-f]{64})']

  # Base64 that holds text is decoded, and scanned like any other.
  - rule: base64
    read: base64
    match: ['(?:{encoded text}){6}[\w+/-]*(?P<at>[^\w+/-]|\z)']
