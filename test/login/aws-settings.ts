import { createHash, generateKeyPairSync } from 'node:crypto';

export const role = (name: string) => `arn:aws:iam::111122223333:role/${name}`;
export const KEYS = { AWS_ACCESS_KEY_ID: 'AKIAENV', AWS_SECRET_ACCESS_KEY: 'env/secret+' };

export const urlOf = (token: string) => new URL(Buffer.from(token.replace('k8s-aws-v1.', ''), 'base64url').toString());
export const keyOf = (token: string) => urlOf(token).searchParams.get('X-Amz-Credential').split('/')[0];

/** A ~/.aws with each kind of profile, and with profiles that have two kinds at once. */
export async function writeAwsHome(scratch) {
  const answer = '{"Version":1,"AccessKeyId":"AKIAPROCESS","SecretAccessKey":"process"}';
  const program = await scratch.write('get keys', `#!/bin/sh\necho '${answer}'\n`, 0o755);
  const web = await scratch.write('web-token', 'web.identity.token');
  const keys = (name) => `aws_access_key_id = AKIA${name}\naws_secret_access_key = secret #${name}`;
  const sso = 'sso_session = staff\nsso_account_id = 111122223333\nsso_role_name = Developer';
  await scratch.write(
    'home/.aws/credentials',
    `; Saved on Windows\n[default]\n${keys('DEFAULT')}\n[keys]\n${keys('KEYS')}\nAWS_SESSION_TOKEN: a+b/c=\n[self]\n${keys('SELF')}\n[sso-and-keys]\n${keys('STALE')}\n[keys-and-process]\n${keys('FILE')}\n`.replaceAll(
      '\n',
      '\r\n',
    ),
  );
  await scratch.write(
    'home/.aws/config',
    `[default]
s3 =
  region = not-this-one
[profile keys]
region = cn-north-1
[profile "with space"]
${keys('SPACE')}
region=us-gov-west-1
[profile process]
credential_process = "${program}" --flag
[profile process-and-keys]
credential_process = '${program}'
${keys('CONFIG')}
[profile keys-and-process]
credential_process = '${program}'
[profile role]
role_arn = ${role('one')}
source_profile = keys
external_id = x&y
[profile chain]
role_arn = ${role('two')}
source_profile = role
role_session_name = named
duration_seconds = 1800
[profile self]
role_arn = ${role('self')}
source_profile = self
[profile from-env]
role_arn = ${role('from-env')}
credential_source = Environment
[profile web]
role_arn = ${role('web')}
web_identity_token_file = ${web}
[profile sso]
${sso}
[profile sso-and-keys]
${sso}
[profile console]
login_session = arn:aws:iam::111122223333:user/ada
[profile empty]
[profile loop]
role_arn = ${role('loop')}
source_profile = loop
[profile mfa]
role_arn = ${role('mfa')}
source_profile = keys
mfa_serial = arn:aws:iam::111122223333:mfa/ada
[profile failing]
credential_process = sh -c "echo vault is locked >&2; exit 3"
[sso-session staff]
sso_start_url = https://staff.example.com/start
sso_region = eu-west-1
`,
  );
  await writeAwsSessions(scratch, '2100-01-01T00:00:00Z');
  return { web };
}

const dpopKey = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' });

/** What `aws sso login` leaves for the profile `sso`, and `aws login` for `console`. */
export async function writeAwsSessions(scratch, expiresAt: string, refreshToken = 'first') {
  const hash = (name, text) => createHash(name).update(text).digest('hex');
  const common = { clientId: 'cli', refreshToken };
  const sso = {
    ...common,
    accessToken: 'sso-token',
    expiresAt,
    clientSecret: 'of-cli',
    registrationExpiresAt: '2100-01-01T00:00:00Z',
  };
  const accessToken = {
    accessKeyId: 'ASIACONSOLE',
    secretAccessKey: 's',
    sessionToken: 't',
    accountId: '111122223333',
    expiresAt,
  };
  const loginName = hash('sha256', 'arn:aws:iam::111122223333:user/ada');
  return {
    sso: await scratch.write(`home/.aws/sso/cache/${hash('sha1', 'staff')}.json`, JSON.stringify(sso)),
    console: await scratch.write(
      `home/.aws/login/cache/${loginName}.json`,
      JSON.stringify({ ...common, accessToken, dpopKey }),
    ),
  };
}
