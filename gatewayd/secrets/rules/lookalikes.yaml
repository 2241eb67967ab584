# What stands where a credential could, and is none. Expressions are RE2; judge.py applies them.

# Filled in later. They are taken out of a literal, and what remains counts only if it is long and random.
templates:
  - '\$?\{\{.*\}\}|\{%.*%\}|<%.*%>|<\?.*\?>'
  - '[$#%]\{[\w.:$ -]+(?:[^}]*\}|$)|\{[$\w.\[\]()''":!>-]*\}'
  - '[$\\]\([\w$:. -]{3,}(?:[^)]*\)|$)|%\(\w+\)[sdr]|^%\w+%$|^@[\w.]+@$|^__\w+__$|^#\w+#$'
  - '(?:^|[\s:=/_-])%[sdvq]\b|\$(?:env:)?[A-Z]{2,}(?:_[A-Z0-9]+)+|^\$\d$'
  - '<[A-Za-z][\w .|/-]{2,}>|^\[[A-Za-z][\w .-]+\]$'
  - '\[masked:[^\]]*\]|GWMASK[A-Za-z0-9]*'

# Never a credential, however random.
never:
  # Locations
  - '^[a-zA-Z][a-zA-Z0-9+.-]*:\\?/\\?/|^(?:arn|urn|data|file|classpath|env|vault|ref\+\w+|secretsmanager|ssm|aws|projects)[:/]'
  - '^(?:~|\.\.?|\$\w+)[/\\]|^/(?:[a-z.][a-z_.-]{2,}\d?|v\d|Users|Library|Volumes)(?:/[\w.${}:-]{1,33})*/?$|^/(?:etc|run|var|home|usr|opt|tmp|mnt|srv|nix|api)/|^[A-Za-z]:[\\/]'
  - '^[\w./\\-]+\.(?:pem|key|crt|pub|p12|pfx|jks|json|ya?ml|txt|xml|html?|php|[jt]sx?|py|go|png|jpe?g|svg|pdf|csv|gz|zip|gpg|asc|env|conf|md)$'
  - '^[\w.+-]+@[a-z0-9-]+(?:\.[a-z0-9-]+)*\.[a-z]{2,6}$'
  # Digests, password hashes and encrypted values
  - '^(?i:sha-?\d+|md5|h1|blake\w+)[-:=]|^\$(?:\d[a-z]?|y|apr1|argon2\w*|scrypt|pbkdf2[\w-]*|P|H)\$|^(?:pbkdf2|argon2|bcrypt|scrypt|SCRAM|md5|sha\d|crypt)[\w:-]*\$'
  - '^\{(?:S?SHA\d*|bcrypt|cipher|CRYPT|MD5|AES)\}|^ENC[\[(]|^\$ANSIBLE_VAULT|^(?:encrypted|vault:v\d):|^Ag[A-D][\w+/]{200}|^AQICAH|^\*[0-9A-F]{40}$'
  # Public keys and their ids
  - '^(?:ssh-|ecdsa-|AAAA[BCE][23]|pk_(?:live|test)_|pk\.ey|phc_|sb_publishable_|age1|MIIBIjAN|MIGfMA0|MFkwEwYH|MCowBQYD|-----)|^0x[0-9a-fA-F]{40}$'
  # Dates, versions, sizes and addresses
  - '^\d{4}-\d\d-\d\d|^[v^~<>=]*\d+\.[\dx*]+(?:\.[\dx*]+)?(?:$|[-+. ,:a-z])|^\d+(?:ms|s|m|h|d|px|em|rem|[KMG]i?B?|bits?|days?)$|^#[0-9a-fA-F]{6}$'
  - '^[a-z][a-z0-9_.-]+:\d{2,5}$|^\d+/(?:\d*[smhd]|sec|min|hour|day)\b'
  # Blotted out, or cut short
  - '(?i)x{5}|\*{3}|\.{3}|…|•|#{4}|_{4}|example|redacted|placeholder|deadbeef|changeme|^tiger$'
  # Test vectors, and the examples of the OAuth standards
  - '^(?:0x)?(?:(?:00)?01020304|00112233)|^(?:2YotnFZF|tGzv3JOk|czZCaGRS|mF_9\.B5f|SlAV32hk|dpf43f3p|nnch734d|JBSWY3DP)'
  # Numbers, conditions and calls
  - '^!?(?:\w{1,3}|\w+\.[\w.]+)\?[\w.+]+:|^return\b|^[a-z]\.\w+(?:\?\?|\|\||&&)|^\d\*[A-Z]+$|&#x?\d\d;|\.html#'
  - '^-?0x[0-9a-fA-F]{1,16}[uUlL]*$|^[A-Za-z_][\w.:]{2,}\([\w ,."''-]*\)$'
  # Control characters, escapes and regular expressions
  - '[\x00-\x1f\x7f]'
  - '\\x[0-9a-fA-F]{2}|\\[uU][0-9a-fA-F]{4}|\\[0-3][0-7]{2}|\[\^?(?:a-z|A-Z|0-9|a-f)|\(\?[:=!<Pi]|\\[dws][+*{]|\.[*+]\??[)$]'

# Without quotes, these are code.
type_names:
  - '^[A-Za-z_][\w.:]*(?:Key|Token|Type|Bytes|String|Array|Buffer|Error|Spec|Params|Provider|[a-z]{3}[UI](?:8|16|32|64))[(*?]?$'
  - '^[A-Za-z_]\w*(?:\.[A-Za-z_]\w+)+\(\w*$'
# So are these, unless they are random.
members:
  - '^[$@&*!]?[A-Za-z_]\w*(?:(?:\??\.|->|::)[A-Za-z_$]|[(\[]\w*$)'

# A literal with one of these names an algorithm or a standard, unless it is random.
technical_terms:
  - '(?i)25519|(?:ed|curve)448|secp\d{3}|pkcs#?\d|pbes\d|pbkdf|chacha\d|poly1305|argon2|bcrypt|(?:sha|aes|rsa|hmac)-?(?:\d{3}|sha)'
  - '(?i)ecds?[ah]|dhe[_-]|ml-?(?:dsa|kem)|x\.?509|oauth\d|base(?:32|58|64)|(?:^|[^a-z])(?:iso|rfc|cve)-?\d{4}|utf-?(?:8|16)|^[2m]fa-'

# Several words with one of these are a label, a message or code, and no passphrase.
message_words:
  - '(?i)\b(?:min|max|[ck]h?ara[ckt]|zeichen|te[ck]+en|tegn|znak|merkk|let[rt]|digit|cifr|chiffre|bytes?\b|bits?\b|passe\b|sandi\b|clave|lozink|parol|hesl|salasan|sifre)'
  - '(?i)\b(?:must|least|should|please|cannot|not|if|else|or|await|return|see|since|step|section|page|rfc|error|failed|invalid|expire[sd]?|attempts?|tries|seconds?|minutes?|hours?|days?)\b'

# Between a name and a distant literal, these say that the literal is about something else.
other_subjects:
  - '(?i)(?:^|[^a-z])(?:u?u?ids?|names?|class|href|src|key|ref|in|at|t|user)(?:[^a-z]|$)|(?-i:[a-z]I[dD]|Name)|[=!]=|^ *\?|[?&|]{2}'
  - '(?i)get|find|load|read|look|fetch|require|import|env|url|path|file|hash|digest|sha\d|md5|checksum|fingerprint|commit|version|request|error|public|address'

# Not a credential, unless it is random, or is a password that ends in a number.
expressions:
  - '^[$@:&*#!%.-]{1,2}[A-Za-z_][A-Za-z_.:>-]*[\d@]?$'               # $variable, :parameter, *anchor, #selector
  - '^[$@&*!]?[A-Za-z_]\w*(?:(?:\??\.|->|::)[A-Za-z_$]\w*)+[!?]?$'   # object.member
  - '^[$@&*!]?[A-Za-z_][\w.:>$-]*[!?]?[(\[<{]'                       # call(, index[, Generic<
  - '^[@%]?_*[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+$'                         # CONSTANT_NAME
  - '^[\w.-]+(?:/[\w.{}:-]+)+/?$'                                    # a/path
  - '\|\||&&|[=!]=.|=>|\+\+|\w\|\w|^\w+:\w+$|^[a-z_]\w*=|^[A-Z_]+=|</|^[\w.-]+(?:,[\w.-]+)+$|^\$[a-z_]\w*$|^\d{4}_[a-z_]+$|^\*.*\*$'
  - '^[^0-9]*[:?.]$'                                                 # A prompt, or the end of a sentence

# A literal with one of these words is a placeholder, unless it is random.
placeholder_words: >-
  your yours yourpassword here todo tbd fixme dummy fake mock sample replace replaceme insert enter paste change
  test testing foo bar baz xxx xxxx invalid wrong incorrect bogus unused hidden masked filtered omitted

# A literal made only of these words and those above, and of digits, is a word for a credential and not one.
common_words: >-
  a an the my our some any no not non is are be to of in on or and for with from by at as it me this that must should
  will can cannot has have was please least do does if when than too very super top really long short strong weak
  good bad new old current other another same different first second one two three again real actual goes set get
  use used only never always yes true false null nil none undefined empty blank unset unknown default required optional
  enabled disabled missing expired valid correct mismatch match matches confirm confirmation repeat retype reset forgot
  update updated create created delete changed show hide toggle save saved store stored generate generated random
  pass password passwords passwd pwd pw passphrase phrase word secret secrets token tokens key keys api auth oauth
  authentication authorization credential credentials creds access refresh bearer basic digest private public client
  server user users username name login logon signin account email mail id identifier session cookie header
  field input output label text title hint help error message prompt form button icon page view param parameter
  value values string str bytes byte char varchar int uint integer number bool boolean object array list map type
  data file path url uri host port local localhost dev development prod production staging demo app application
  service db database sql mysql mariadb postgres postgresql pg redis mongo mongodb rabbitmq guest root smtp ldap proxy
  env environment var variable config configuration settings option options args arg inherit manual auto external
  plain plaintext clear cleartext raw hash hashed encrypted encoded decoded secure insecure unsafe sensitive protected
  sha md aes rsa hs rs es hmac jwt base utf hex ascii bcrypt scrypt argon pbkdf scram gcm cbc ssl tls cert ssh v x
  min max length size policy strength check verify validate validator provider manager handler callback function
  native caching grant code flow method mode keychain keyring vault master signing encryption shared temp tmp
  prefix suffix scope cve rfc fa latin anonymous exist aladdin open sesame abc xyz asdf spam eggs ham qux blah hello world whatever something anything nothing scott changeit noop
  wachtwoord passwort kennwort contrasena contrasenya senha salasana adgangskode passord losenord haslo heslo jelszo
  parola parool lozinka geslo sifre motdepasse pasahitza

# Cookies that hold no credential.
harmless_cookies:
  - '(?i)^(?:_+(?:ga|gid|gcl|fbp|hj|utm|cf|pk)|ajs_|amp_|optanon|awsalb)|consent|csrf|xsrf|visitor|track|^(?:path|domain|expires)$'

# Entries of a Kubernetes Secret that hold no credential.
harmless_entries:
  - '(?i)(?:user|name|host|port|database|region|type|email|\.crt|\.pub)$'

# Hosts in whose URLs only a random password counts, and those whose URLs carry a public key.
example_hosts:
  - '(?i)^(?:[\w.-]*\.)?(?:example\.(?:com|org|net)|host(?:name)?|domain\.com|foo(?:\.com)?)(?:[^\w.-]|$)'
public_key_hosts:
  - '(?i)sentry'

# URLs whose token only opens a status badge.
public_urls:
  - '\.svg\?|shields\.io/'

# The letters that commonly follow each letter in English. They tell words from random text.
followers:
  {a: bcdfgiklmnprstuvwxy, b: aeijlorsuy, c: acehiklorstuy, d: adeilorsuvy, e: abcdefgilmnopqrstvwxy, f: aefilortuy,
   g: aeghilnorsu, h: aeiortuy, i: abcdefglmnoprstvxz, j: aeosu, k: aeisy, l: adefilopstuvy, m: abeimopsuy,
   "n": acdefgiklnopstuvy, o: abcdefgiklmnoprstuvwxy, p: aehiloprstuy, q: lu, r: acdefgiklmnoprstuvy,
   s: acehiklmopqstuwy, t: acehiloprstuwy, u: abcdefgilmnoprst, v: aeio, w: aehinors, x: aceipt, "y": eimnopst, z: aeio}
