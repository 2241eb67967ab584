# Credentials that the text itself calls one. A form finds a name and a literal. The name sets how much the literal
# must look like a credential, and lookalikes.yaml tells what is none.
#
# Expressions are RE2, and ignore letter case. `{x}` stands for the part named x. What comes before a `»` is tried only
# where the rest has matched, which changes nothing but the speed. A form's groups:
#   name    is classed by `names` below, unless the form has an `accept` of its own
#   quoted  starts at a string's opening quote; the string is the literal
#   bare    starts at a literal without quotes
#   value   is exactly the literal
#   between is what separates the name from the literal, and must hold none of lookalikes.yaml's `other_subjects`
#   at      is where a `read` starts: code in blocks.py, for what spans lines
# A form's `link` says how surely its name belongs to its literal: close (the default), loose or distant. The weaker the
# link, the more the literal must look like a credential.

# A name is split into words, joined by "_" and relieved of `suffixes`. The first class that matches its end decides.
names:
  # Not a credential, whatever the value.
  none:
    - '(public|pub|publishable|site|host|cache|primary|foreign|sort|partition|range|row|idempotency|dedupe?)_?key'
    - '(object|blob|item|lookup|index|unique|lock|query|message|group|shard|project|issue|flag|parent|entity)_key'
    - '(gpg|pgp|apt|authorized|verify|verifying|verification|socket|websocket|ws|anon|kms|encrypted|wrapped)_key|^signingkey'
    - '(page|next|prev|pagination|continuation|cursor|sync|resume|change|cancel|cancellation|lock|fencing)_?token'
    - '(csrf|xsrf|csrfmiddleware|authenticity|idempotency|request|client|client_request|key|design|public|eos|bos|pad)_?token'
    - '(hashed|encrypted|crypted|sealed|existing|pull|tls)_(password|passwd|secret)'
    - '^(test_)?(fake|dummy|example|mock|sample|invalid|wrong|bad|expected|checksum)_.*'
    - '(get|fetch|load|find|lookup|describe)_(secret|password|token|key)'
    - '(by|com|fastcgi|scgi|sur|first|second|multi|render|shader|compiler|low|high|band|uwsgi|grpc)_?pass'
  # People choose these: any literal counts that is not a word for one.
  password:
    - '\w*(password|passwd|passphrase|pass_phrase|passcode|passwort|kennwort|contrasena|wachtwoord)s?'
    - '(^|db|pg|ssh|ftp|smtp|mail|admin|root|user|require|store|key|src|dest|bind|auth|sql|mysql)_?(pass|pwd|pw|psw)'
    - 'senha|psk|authtok|security_credentials|masterauth|pre_?shared_?key|wifi_key'
  # The same, but plain words and numbers do not count.
  chosen:
    - 'pass|pwd|pw|psw|clave'
  # Made by a program or by a person, but such a name may also point to a secret that is kept elsewhere.
  secret:
    - '\w*secrets?'
    - '\w*(api|app|secret|access|private|priv|auth|signing|encryption|master|license|licence|hmac|jwt)_?keys?'
    - '(api|access|auth|refresh|bearer|bot|admin|private|deploy|vault|root)_?tokens?'
    - 'secret_key_base|pepper|(bearer|basic|api)_auth'
  # Only a random value in both letter cases counts, so no digest does. In a URL's query, any random value.
  weak:
    - '^keys?|[a-z]{3,}_auth'
    - '(s_3|file|storage|redis|hash|config|meta|field|state|header|node|ssh|search|feature|translation)_key'
  # A random value counts, and one with capitals, small letters and a number or a symbol.
  access:
    - '\w*tokens?|auth|sonar_login'
  # Only a random value counts.
  token:
    - '\w+_key'
    - '(account|shared|session|client|consumer|subscription|service|server|crypt|enc|aes|sign|unseal)key'
    - 'authorization|credentials?|creds|bearer|jwt|pat|sas|recovery_code|key_data|erlang_cookie|secret_id|\w*sess(ion)?id|connect_sid'
    - '(auth|nonce|logged_in|hash|secret|token|key|security|password|signing|encryption)_?salt|(amz|goog)_signature'

suffixes: 'value|val|string|str|text|plain|plaintext|raw|bytes|b_64|base_64|hex|\d+|v|prod|production|live|dev|staging|test|old|new|default|primary|secondary|current|previous|admin|root|db|user'

# A name may go on after the telling word, as in API_KEY_MAPS. Then only an unmistakable value counts, and none after these:
not_suffixes: 'ids?|names?|file|path|dir|url|uri|arn|ref|hash|sha|md|digest|checksum|fingerprint|type|kind|header|field|param|prefix|suffix|pattern|regex|re|chars|alphabet|charset|format|label|hint|env|var|length|len|size|version|algorithm|alg|public|pub|address|contract|mint|program|oid|guid|uuid|key|mask|salt|nonce|iv|signature|sig|kid|jti|etag|identifier|reference|hmac|mac|encrypted|enc|crc|metadata|account|owner|data'

parts:
  name: '(?P<name>pass(?:word|wd|phrase|code|wort)?|passwords|pwd|_pw|rootpw|bindpw|secrets?|tokens?|keys?|auth|authtok|erlang_cookie|sonar\.login|authorization|creds|credentials?|psk|bearer|jwt|_pat|_salt|passwordsalt|pepper|-signature|sess(?:ion)?id|\.sid|senha|kennwort|contrasena|wachtwoord|clave|psw|_sas|recovery_code)'
  # A form with a part that is a list is made once for each item. That is several times as fast as one "|" here.
  any name:
    - '{name}'
    - '(?P<name>(?:password|secret|token|key)[_.-]?(?:value|str|string|text|plain|raw|bytes|b64|base|base64|data|hex|v?\d\d?|prod|production|live|dev|staging|test|old|new|default|primary|secondary|current|previous|admin|root|db|user| \d)\d?)'
    - '(?P<name>(?:password|secret|token|api_?key)_[a-z0-9_]+)'
  # A variable's name, where it is itself a value. A plain `key` or `token` is too common to look for.
  variable name:
    - '(?P<name>pass(?:word|wd|phrase)|[_.-](?:pass|pwd?|key|token|auth|psk|salt|pat)|(?-i:PASS|Pass|Pwd|Key|KEY|Token|TOKEN)|"token|apikey|erlang_cookie|secret|authorization|credentials)'
    - '(?P<name>(?:password|secret|_token|api_?key)_[a-z0-9_]+)'
  argument name:
    - '(?P<name>pass(?:word|wd|phrase)?|pwd|_pw|secret|token|key|authorization|bearer|credentials?|_salt)'
    - '(?P<name>(?:password|secret|token|api_key)[_.][a-z0-9_]+|key_base|account\.key\.[\w.]+)'
  strong name: '(?P<name>pass(?:word|wd|phrase)|(?-i:PASS|^[+-]?[ \t]*pass)|[\w-](?:pass|pwd?)|secret|token|(?:api|secret|access|private|license|auth)[_ -]?key|masterauth|psk)'
  password: '(?P<name>pass(?:word|wd|phrase)?|pwd|psk)'
  sure name: '(?P<name>pass(?:word|wd|phrase)|secret|(?:api|auth|access)[_ -]?token|(?:api|secret|private|shared)[_ -]?key)'
  _: '[ \t]*'
  # A blank or a line break, also with a diff's sign after it.
  blank: '(?:\n[+-]|\s)'
  quote: '(?:\\*["''`]|&quot;)'
  # What may close a name, as in config["password"] or **Password**, and a declared type.
  closing: '_?(?:{quote}\]?|[\]*}]\*?| \([\w ]+\))?'
  type: '(?:{_}:{_}(?:&''static |\[\]const )?[&\w][\w.<>\[\]?]*(?: \| \w+)?|[ \t]+(?:as )?(?:string|text|n?varchar2?\(\d+\))|\[\d*\]| \{ get; (?:\w+; )?\})'
  is: '(?:[:?|]?\|?=>?|:|<-|\|\||\?\?|\?:|[=!]==?)'
  # To the next line, also in a diff or inside a JSON string.
  gap: '{_}(?:(?:\\?\r?\n|\\n)[+-]?{_})?'
  same phrase: '[^\n"''`,;]*'
  # What may stand before a string without changing it.
  wrapper: '(?:(?:new |\[\])?[\w.:]*(?:\bsecret|secretstr|string|some|from|\.of|byte|bytes|fromhex|b64decode|sensitive|redacted)(?:::new)?\(|field\((?:default=)?|\({blank}*|\[|<<)?(?:[bru@nl]|br|u8|r#)?'
  assigned: '{closing}(?:{type}{_}=|{_}{is}|\){_}(?:[=!]==?|\|\||\?[?:]|or)|\] or)(?:\*\*)?{gap}{wrapper}'
  opening: '(?:"\\"|{quote}|"""|'''''')'
  quoted: '(?P<quoted>{opening}[^"''`\n]{5})'
  # Enough of a literal to show that it is no mere identifier: a digit, a symbol or an odd change of case.
  odd: '(?:[0-9!@#$%^*~?]|(?-i:[a-z][A-Z][A-Z]|[A-Z][A-Z][a-z]|[A-Z][a-z][A-Z]))'
  even: '[a-z_./+:=&\x80-\xff-]'
  bare: '(?P<bare>{even}?{odd}[^\s"'']{5}|{even}{2,4}{odd}[^\s"'']{2}|{even}{5,}{odd})'
  passphrase: '[a-z]{3,}-[a-z]{3,}-[a-z]{3,}-'
  before odd: '(?:[^\s"''`0-9!@#$%^*~?]|[0-9!@#%^*~?][.,{]|\$[.,])*'
  # The same for a string. A passphrase counts too.
  odd quoted: '(?P<quoted>{opening}(?:{before odd}{odd}[^\s"''`{.,]|[a-z]{8}[a-z]*\d|{passphrase}))'
  literal: '(?:{quoted}|{bare})'
  argument: '(?:{quoted}|(?P<bare>[^\s"''-]\S{4}))'
  # The rest of a command, which may be continued with backslashes.
  flags: '(?:",)?(?:[ \t](?:[^\n|;&]|\\\r?\n)*)?[ \t]"?'
  earlier arguments: ['{an argument}', '{an argument}{an argument}', '{an argument}{an argument}{an argument}']
  an argument: '{blank}*(?:"[^"\n]*"|''[^''\n]*''|[\w$.]+)(?:\.\w+\(\))?{blank}*,{blank}*'

forms:
  # password = "x", "password": "x", password: str = "x", ENV["PASSWORD"] || "x"
  - match:
      - '{any name}{assigned}{odd quoted}'
      - '{password}{assigned}{quoted}'
      - '(?P<name>secret(?:_?key)?){quote}?\]?{_}{is}{_}(?P<quoted>["''][a-z]+ [a-z]+ [#\w])'
      - '(?P<name>password)=''''(?P<value>[^\s'']+)'''''
      # The same with the other quotes of Perl, Ruby and Lua, and in a here-document.
      - '(?P<name>password|_pass|secret|_token|_key)\}? =>? (?:%q[{(]|q[{(]|qq[{(]|\[\[)(?P<value>[^\s})\]"'']+)[})\]]'
      - '(?P<name>password|secret|_token|_key) = <<[~-]?\w+\r?\n[+-]?{_}(?P<value>\S+)\r?$'
      # user, password = "app", "x"
      - ', ?\w*»(?P<name>password|pwd|secret|_token) :?= \(?{an argument}{quoted}'
  # PASSWORD=x, password: x, ?token=x, ;Password=x;, ${PASSWORD:-x}
  - match:
      - '{any name}{closing}{_}(?:=>|[:?]?=|::?)(?:\*\*)?{_}(?:&\w+ +|!!str +)?{bare}'
      - '(?P<name>api-key|token|secret)=\[(?P<value>[\w+/.=-]+)\]'
      - ';{_}»{password}=\{(?P<value>[^\s{}]+)\};'
      - '{password}{_}[:=]{_}(?P<bare>[a-z][a-z-]{7,})(?:{_}\r?$|;\w)'
      - '(?P<name>secret|secret_key)(?:=|: )(?P<bare>{passphrase})'
      - '(?P<name>password|_pass)(?:=|: )(?P<bare>[a-z]{3,}-[a-z]{3,}-|[a-z]{12})'
      - '(?P<name>(?-i:_PASSWORD))["''], (?P<quoted>["''](?:[a-z]{3,}-[a-z]{3,}-|[a-z]{12}))'
      - '{password}{_}[:=]{_}(?P<value>[a-z]+(?: #?\w[\w!@&]*){2,})\r?$'
  # The value on the next line, in YAML.
  - match:
      - '{name}:{_}(?:[|>][+-]?)?\r?\n[+-]?[ \t]+(?:value: +{quoted}|(?:value: +)?(?P<bare>[^\s"'':(.]*{odd}[^\s"'':(]*)\r?$)'
      - '{password}: [|>][+-]?\r?\n[+-]?[ \t]+(?P<value>[a-z-]+)\r?$'
      # In a multipart form.
      - 'form-data; name="\w*(?P<name>password|secret|token|key)"\r?\n[+-]?\r?\n[+-]?(?P<value>\S+)\r?$'
  # define("PASSWORD", "x"), getenv("PASSWORD", default="x"), fetch("PASSWORD") { "x" }, setPassword("x")
  - match:
      - '(?:[(\[{]{blank}*@?(?:{quote}#?|:)|set :)[\w.:-]*»{argument name}_?{quote}?(?:{_},{blank}*(?:(?:default(?:_?value)?|fallback){_}[=:]{_})?|\){_}\{{_}|\){blank}*\.(?:unwrap_or(?:_else)?|orelse|getorelse|default)\((?:\|_?\| *)?){wrapper}{odd quoted}'
      - '[(,] ?[\w.:]*»(?P<name>(?-i:PASSWORD|_CREDENTIALS|SECRET|_TOKEN|API_KEY))(?:_CONFIG)?, ?{odd quoted}'
      - '(?P<name>password|secret|_token|_key)["''], (?:default|fallback)={odd quoted}'
      - '\{(?P<name>password|pass|secret), *<?<?{quoted}'
      - '(?P<name>password|passphrase|secret|token|key|auth)(?:\.equals)?[({]{blank}*{wrapper}{odd quoted}'
      - '(?P<name>password)["''\]]+\)\)?\.(?:send_?keys|type|fill)\({quoted}'
      - '(?:fill|type)\(.[\w#\[="''-]*»(?P<name>password)["''\]]+, ?{quoted}'
      - 'cpy\([\w.>-]*(?P<name>password|pass|secret), ?{quoted}'
  # A name and a value side by side: name: PASSWORD / value: x, <add key="Password" value="x"/>, Terraform's default
  - match:
      - '{variable name}{quote}?{_},?(?:{blank}+#.*)?{gap}(?:(?:type|id|class)="[\w -]+" +|type *= *"\w+"{blank}+)*{quote}?(?:(?:parameter|default|current|android:)?_?(?:value|content)|envdefault){quote}?{_}[:=]{_}{literal}'
      - '(?P<name>password|secret|token|key)"?: ?\{?{blank}+(?:"?(?:type|noecho|description)"?: [^\n]*{blank}+)*"?(?:value|default|defaultvalue)"?: {literal}'
      - '(?:value=|- value: |"value": ?|setvalue\()["'']?(?P<value>[^\s"'']{6,})["'']?,?{blank}+"?(?:name|key|forhttpheaderfield)"?[:=] ?["'']?[\w.-]*(?P<name>password|secret|token|key)(?:["'']|\r?$)'
      - 'variable +"[\w-]*»{name}" *\{[^{}]*\sdefault *= *{quoted}'
  # <password>x</password>, <string name="api_key">x</string>, <key>Password</key><string>x</string>
  - match:
      - '<[\w:.-]*»{name}(?: [^<>\n]*)?>{blank}*(?:<value>|<!\[CDATA\[)?(?P<value>[^\s<]{6,}?)(?:\]\]>)?{blank}*</'
      - '(?:name|key|id)="[\w:.-]*»{name}"[^<>\n]*>{blank}*(?:<value>)?(?P<value>[^\s<]{6,})</'
      - '{name}</(?:key|name|param-name)>{blank}*<(?:string|value|param-value)(?: [^<>\n]*)?>(?P<value>[^\s<]{6,})</'
      - '<\w*»{password}>(?P<value>[^<\n]+)</'
  # API_KEYS = ["x", "y"], and the same as a YAML list
  - read: list
    match:
      - '(?P<name>(?:password|secret|token|key)s){closing}{_}[:=](?P<at>{_}\[{blank}*["'']|\r?\n[+-]?{_}- ["'']?)[\w+/=!@#%^&*.-]{12}'

  # Only blanks between them: --password x, requirepass x, ENV API_KEY x, PASSWORD 'x', "the password is x"
  - link: loose
    match:
      - '{strong name}{quote}?[ \t]+(?:(?:is|was|is now|(?:(?:set|reset|changed) )?to):? +|\| +|0 |-string |\()?{literal}'
      - '(?P<name>(?-i:_KEY|_AUTH)|, pw)[ \t]+@?{literal}'
      - '^[+-]?[ \t]*\w+»(?P<name>_key)[ \t]+@?{literal}'
      - ', ?["''][\w.-]*»(?P<name>_password|(?-i:Password)|_secret|_token|_key)["''], ?{wrapper}{quoted}'
      - '(?P<name>password|secret|token|key)["'']? --(?:value|body|plaintext|secret-string)[ =]{literal}'
      - '(?P<name>rootpw) --plaintext {literal}'
      - '(?P<name>password|token|api key) for [^\s:]+(?: [^\s:]+)?(?::| is) +{literal}'

  # Further apart on one line: getPassword() { return "x" }, PASSWORD PIC X(20) VALUE 'x', secret = encode("x")
  - link: distant
    match:
      - '{sure name}(?P<between>(?:\* |[^\w\n"''`,;]{same phrase}[\w({]){same phrase}(?:{blank}+return )?){odd quoted}'
      # Password ....: x, password -> x, <td>Token</td><td>x</td>, and a value on a line of its own after a colon
      - '(?P<name>password|secret|token|api[_ ]?key)(?:(?: [ .]*:| -+>?| +│|:?(?:{blank}*</?\w+>)+) *|:{blank}*```\w*{blank}+)(?P<value>[^\s<>"''`]{8,})(?:{_}\r?$|</| +│)'
      - '(?P<name>password|token|api key) (?P<between>(?:for|of|to) [^\n:(]*)(?:\([^\n)]*\))?:{blank}+(?P<value>[^\s"''`]{8,})\r?$'
      - '/(?P<name>api_?key)/(?P<value>[\w-]{20,})[^\w-]'

  # Other words for a password, and for a login
  - rule: password
    accept: chosen
    match:
      - '(?:密码|密碼|口令|パスワード|비밀번호|Пароль|пароль|mot de passe|contraseña|hasło|lösenord)\*{0,2} ?(?::|：|=)\*{0,2} ?`?(?P<value>[!-_a-~]{7,})(?:[\s`]|$)'
      - '(?:user|login)(?:name)? ?/ ?pass(?:word)?: +[\w.@-]+ ?/ ?(?P<value>\S+)\r?$'
      - '\{PLAIN\}(?P<value>[^\s:]+)(?:[\s:]|$)'

  # Headers
  - rule: authorization
    accept: token
    match:
      - '(?:bearer|(?-i:Basic)) +(?:["''] ?[+.] ?["''])?(?P<bare>[\w+/.~=-]{12})'
      - 'authorization{closing}{_}[:=,]?>?{_}{quote}?[a-z-]+ +(?P<bare>[\w+/.~=:-]{12})'
  - rule: cookie
    read: cookies
    match:
      - '(?:cookies?{closing}{_}[:=,]{blank}*(?:{quote}value{quote}:)?|--cookie |curl{flags}-b ){_}{quote}?(?P<at>[\w.-]+=)'

  # URLs
  - rule: secret
    accept: token
    match:
      - '[?&;](?:sig|signature|appid|hmac)=(?P<value>[\w%+/=-]{20,})[^\w%+/=-]'
      - '(?:token|secret|password|key)%3d(?P<value>[\w.~-]{16,})(?:%26|[^\w.~%-])'
      - '\.azurewebsites\.net/\S*[?&]code=(?P<value>[\w%+/=-]{20,})[^\w%+/=-]'
      - 'webhook[\w.-]*{closing}{_}[:=]{_}{quote}?https://\S*/(?P<value>[\w-]{20,})/?[\s"'']'

  # Names that tell only with their neighbours
  - rule: secret
    accept: token
    match:
      - '(?:api|secrets?|auth|credentials?|crypt(?:ion|o)?|license|jwt)["'']?(?::| =>?) ?[{\[]?{blank}*["'']?key["'']?(?::| =>?) {literal}'
      - '"username": ?"[^"\n]*",{blank}*"key": ?{quoted}'
      - '<crypt>{blank}*<key>(?:<!\[CDATA\[)?(?P<value>\w+)[\]<]'
      - '(?:auth\.user\.info=|(?-i:BUNDLE_)\w+: "?)[\w.@-]+:(?P<bare>\S{12})'
      - '^[+-]? *"?encrypt"? ?[=:] {quoted}'
      - '(?:login|client|auth|api|init)\((?:[^()\n]*, ?)?key ?[=:] ?{quoted}'
      - '(?:vault login|-setcookie|\bdns [a-z0-9]+|(?:nuget push|auth init|login){flags}-[kt]|mc (?:alias set|config host add) \S+ \S+ \S+) (?P<value>[\w+/.=-]{16,})(?:\s|$)'
      - 'curl{flags}(?:-u|--user) ["'']?(?P<value>[\w-]{16,}):(?:[\s"'']|$)'
      - 'echo (?:-n )?["'']?(?P<value>[\w+/.=-]{16,})["'']? *> *\S*(?:pass|passwd|password|secret|token)(?:\.txt)?\r?$'
      - '_headers{closing}{_}[:=]{_}{quote}?[\w-]+=(?P<value>[\w+/.=-]{16,})[^\w+/.=-]'
      - '(?:accounts: ?\[|wallet\(|from_key\(){blank}*["''](?P<value>0x[0-9a-f]{64})'
  - rule: secret
    accept: anything
    match:
      - '<keymaterial>(?P<value>[^<]+)</'
      - '(?:mnemonic|seed_?phrase){closing}{_}[:=]{_}{quote}?(?P<value>(?-i:[a-z]+(?: [a-z]+){11,}))(?:["''`]|\r?$)'

  # SQL
  - rule: password
    accept: password
    match:
      - '(?:(?:create user|alter user|grant) [^;]*\sidentified|(?-i:IDENTIFIED)) (?:with \w+ )?by +{literal}'
      - 'password for \S+ *= *{quoted}'
      - '(?:\bcrypt|password ?= ?(?:md5|sha[12]?)|password_hash|hash_?password|hashpw|make_password)\(b?{quoted}'
  - read: columns
    match:
      - 'insert into [\w."`]+ ?(?P<at>\()[^()]*(?:password|passwd|secret|token|api_?key)["`]?{blank}*[,)]'
      - '(?:[,;\t|] ?"?[\w ]*(?:password|secret|token|api[_ ]?key|access key)|^[+-]?"?password)"? *(?P<at>[,;\t|][\w ,;\t|"-]*\r?\n|\r?\n)[^\s][^\s,;|]* *[,;\t|]'

  # Commands
  - rule: password
    accept: password
    match:
      - '(?:curl|wget|http){flags}(?:-[a-z]*u|--user|--proxy-user|-a|--auth)[ =]?["'']?[^\s:"'']*:(?P<bare>[^\s/]\S{4})'
      - '(?:mysql|mariadb)[a-z-]*{flags}(?-i:-p){argument}'
      - '(?:sshpass|(?:docker|podman|helm registry|az|oc|cf) login|mongo[a-z]*|7za?|mosquitto_[ps]ub){flags}(?-i:-p) ?{argument}'
      - '(?:sqlcmd|bcp|zip|ipmitool|mosquitto_[ps]ub){flags}(?-i:-P) ?{argument}'
      - '(?:openssl enc{flags}-k|ssh-keygen{flags}(?-i:-[NP])|schtasks{flags}/rp|(?:kinit|passwd|sudo -S) [^\n<]*<<<) {argument}'
      # Routers and switches
      - '(?:(?:tacacs|radius)-server (?:host \S+ )?key|isakmp key|digest-key \d+ md5|option key) (?:0 )?{argument}'
      - '(?:stats auth [\w.-]+:|auth-pass \S+ |signtool{flags}/p |freerdp{flags}/p:|r[ow]community6? |snmp-server community ){argument}'
      - 'lftp{flags}-u [\w.@-]+,{argument}'
      - '^[+-]?user \w+ on >(?P<bare>\S{6})'
      - 'assword:? ?"{blank}+send (?:-- )?"(?P<value>[^\s"\\]+)\\[rn]'
      - 'redis-cli{flags}-a(?:",)? {argument}'
      - '(?:ldap[a-z]+|add-generic-password){flags}(?-i:-w) ?{argument}'
      - '(?:htpasswd -[a-z]*b[a-z]* (?:\S+ )?|poetry config http-basic\S+ |rabbitmqctl (?:add_user|change_password) |mosquitto_passwd -b \S+ )[\w.@-]+ (?:{quoted}|(?P<bare>[^\s"'']{6,})\r?$)'
      - '(?:smbclient|rpcclient){flags}-U ?["'']?[^\s%]+%(?P<bare>\S{5})'
      - '(?:sqlplus|expdp|impdp)(?: -\w+)* \w+/(?P<value>[^\s@]+)[@\s]'
      - 'net use [^\n]*/user:\S+ {argument}'
      - 'net use (?:\S+ )?\\\\\S+ (?P<value>\S+) /user:'
      - 'chpasswd:{blank}+list: \|{blank}+[\w-]+:(?P<value>\S+)\r?$'
      - 'net user \w+ {argument}'
      - 'convertto-securestring(?: -\w+)* {argument}'
      - '["''](?P<value>[^\n"'']+)["''] *\| *»convertto-securestring'
      - '(?:echo|printf)(?: -n)? ["'']?(?:[\w-]+:)?(?P<value>[^\s"'':]+)["'']? *\|[^\n|]*(?:chpasswd|password-stdin|passwd|sudo -S|with-token|secret create)'
      - '["'']--?[a-z-]*»(?:password|pass)["''],{blank}*{quoted}'
  - match:
      - '["'']--[a-z-]*(?P<name>token|key|secret)["''],{blank}*{quoted}'
      - '- --?[a-z-]*»(?P<name>token|key|secret|password|pass)\r?\n[+-]?{_}- {literal}'
      - 'secrets? set [\w:]*{name}"? (?:--body |-b )?{literal}'

  # Arguments that only their place gives away: login("user", "x"), connect(url, "user", "x"), jwt.sign(data, "x")
  - rule: password
    accept: chosen
    match:
      - '(?:auth|login|authenticate|credentials?|authentication(?:token)?|basic|signin|bind_s|userpassword)(?: ?= ?[(\[]|(?:::new)?\(){an argument}{quoted}'
      - 'jdbc:[^\s"'']+["''], ?{an argument}{quoted}'
      - 'basic_?auth\([^()\n]*\{ ?"?\w+"?: {quoted}'
      - 'basic_auth {an argument}{quoted}'
      - '(?:btoa|b64encode|encode64)\(b?["''][\w.@-]+:(?P<value>[^\s"'']+)["'']'
      - '(?:aes|des)\.(?:en|de)crypt\({an argument}{quoted}'
      - '(?:connect(?:ion)?|pdo|mysqli|sequelize|plainauth|ftp|wifi\.begin|\.bind)\((?:{an argument})?(?:\d+, )?{blank}*(?:["''][\w@.=,-]+["'']|\$?\w*(?:user|name|ssid)),{blank}*{quoted}'
      - '(?:create_superuser|create_user|credentials?|_pw_set|ftp|smtp|\bdatabase|userinfo|userpass\w*|certificate2?|pkcs12\w*|logon|signin\w*|login\w*)\({earlier arguments}{odd quoted}'
      - 'credentials\.new\w*\({an argument}{quoted}'
      - 'provider :\w+, {an argument}{quoted}'
      - 'store\.load\({an argument}{quoted}'
      - '(?:jwt\.(?:sign|verify|encode|decode)|createhmac)\((?:\{[^{}]*\}, *|{an argument}){quoted}'
      - '(?:hmac\.new|hmac\d+|secretkeyspec|fernet|hmacshakeyfor|cookieparser|newcookiestore|symmetricsecuritykey|bcrypt\.hash\w*)\({wrapper}{quoted}'
      - '(?:auth|credentials?|creds|login|userpwd){closing}{_}(?:[:=]{_}{quote}?|,{_}{quote})[\w.@-]+(?::| / )(?P<bare>[^\s/:]{6})'
      # A line of Postfix's sasl_passwd, and of .pgpass.
      - '\]:(?:25|465|587)[ \t]+[\w.@-]+:(?P<value>\S+)\r?$'
      - ':(?:[56]43\d|\*):[\w*-]+:[\w*.@-]+:(?P<value>\S+)\r?$'

  # Where little says so, but the literal is unmistakable.
  - rule: password
    accept: evident
    match:
      - 'get_?password\(\)(?:: \w+)? (?:=>?|\{{blank}+return) {quoted}'
      # Any other call or command that signs in.
      - '(?:auth|cred|connect|access_?token)[a-z]*\({earlier arguments}{odd quoted}'
      - ' -u \S+ -[pw] ["'']?(?P<value>[^\s"''/]+)(?:[\s"'']|$)'
      - '(?-i:"AUTH"|\d LOGIN) (?:\S+ )?"?(?P<value>[^\s"]+)"?\r?$'
      - '["''=][\w.-]+:(?P<value>[^\s:"''`/]+)@[a-z][\w.-]*»:(?:3306|5432|1433|1521|6379|5672|27017)'
      - '\s["''`]?(?P<value>[^\s"''`]+)["''`]? »(?:as|is) (?:the|your|my) password'
      # A string that is a word, a number and a symbol, as password rules make people write them.
      - '["''`](?P<value>(?-i:[A-Z][a-z]{3}[A-Za-z]*)\d{2,4}[!#$@*])["'']'

  - rule: kubernetes-secret
    read: kubernetes secret
    match: ['(?P<at>kind)"?: *["'']?(?-i:Secret)["'']?,?{_}\r?$']
