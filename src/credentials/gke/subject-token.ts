// What a workload shows to Google in a token exchange: a token from a file, a URL or a program, or a request that is
// signed for AWS (google.aip.dev/auth/4117).
import * as v from 'valibot';
import { isMapping, parseJson } from '../../core/encoding.js';
import { ignoring, KubecredError } from '../../core/error.js';
import { envOf } from '../../core/host.js';
import { printable } from '../../core/text.js';
import { type CloudContext, invalidError, readCredentialFile } from '../cloud/context.js';
import { runCredentialProgram } from '../cloud/program.js';
import { askCloud } from '../cloud/service.js';
import { type ExternalAccount, REPLACE_FILE } from './file.js';

type Source = ExternalAccount['credential_source'];

const CHECK_SOURCE = "Check the credential_source of Google's credentials file.";
const ALLOW_PROGRAMS = 'GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES';

const programAnswerSchema = v.object({
  version: v.literal(1),
  success: v.literal(true),
  id_token: v.optional(v.string()),
  saml_response: v.optional(v.string()),
  expiration_time: v.optional(v.number()),
});

async function fromProgram(
  account: ExternalAccount,
  { command, timeout_millis: timeout, output_file: outputFile }: NonNullable<Source['executable']>,
  context: CloudContext,
): Promise<string> {
  const { host } = context;
  const parse = (text: string): string | undefined => {
    const answer = parseJson(text);
    if (!v.is(programAnswerSchema, answer)) return undefined;
    const hasExpired = (answer.expiration_time || Infinity) * 1000 < host.clock.now();
    return hasExpired ? undefined : answer.id_token || answer.saml_response || undefined;
  };
  const unreadable = ignoring('cloud-credentials-invalid');
  const earlier = outputFile && (await readCredentialFile('its output', outputFile, '', host).then(parse, unreadable));
  if (earlier) return earlier;
  if (envOf(host, ALLOW_PROGRAMS) !== '1') {
    const fix = `If you trust that file, set ${ALLOW_PROGRAMS}=1.`;
    throw invalidError("Google's credentials file runs a program, which is not allowed", fix, account.path);
  }
  const impersonated = /serviceAccounts\/(.*@.*):generateAccessToken/.exec(
    account.service_account_impersonation_url ?? '',
  );
  const env = {
    ...host.env,
    GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE: account.audience,
    GOOGLE_EXTERNAL_ACCOUNT_TOKEN_TYPE: account.subject_token_type,
    GOOGLE_EXTERNAL_ACCOUNT_INTERACTIVE: '0',
    GOOGLE_EXTERNAL_ACCOUNT_IMPERSONATED_EMAIL: impersonated?.[1],
    GOOGLE_EXTERNAL_ACCOUNT_OUTPUT_FILE: outputFile,
  };
  const limited = { ...context, host: { ...host, env }, limits: { ...context.limits, timeout: timeout || 30_000 } };
  const failed = (outcome: string, said?: string): KubecredError =>
    new KubecredError('cloud-credentials-invalid', `the program of Google's credentials file ${outcome}`, {
      evidence: said ? [`It said: ${printable(said, 400)}`] : [],
      origin: { file: account.path },
      fix: 'Run it by hand to see why.',
    });
  return runCredentialProgram(command.trim().split(/\s+/), limited, parse, failed);
}

/** A signed call of GetCallerIdentity, which Google makes to learn who signed it. */
async function fromAws(
  { audience, credential_source: source }: ExternalAccount,
  context: CloudContext,
): Promise<string> {
  const { fromInstanceRole, INSTANCE_METADATA, openMetadataSession } = await import('../eks/platform.js');
  const { signHeaders } = await import('../eks/signature.js');
  const variable = (name: string): string | undefined => envOf(context.host, `AWS_${name}`);
  const [accessKeyId, secretAccessKey] = [variable('ACCESS_KEY_ID'), variable('SECRET_ACCESS_KEY')];
  const keys = accessKeyId &&
    secretAccessKey && { accessKeyId, secretAccessKey, sessionToken: variable('SESSION_TOKEN') };
  const named = variable('REGION') ?? variable('DEFAULT_REGION');
  const sessionUrl = keys && named ? undefined : source.imdsv2_session_token_url;
  const session = sessionUrl ? await openMetadataSession(sessionUrl, context) : undefined;
  const credentials = keys || (await fromInstanceRole(source.url ?? '', session, context));
  const zone = { ...INSTANCE_METADATA, url: source.region_url ?? '', headers: session };
  const region = named ?? (await askCloud(zone, context)).text.slice(0, -1);
  const usual = 'https://sts.{region}.amazonaws.com?Action=GetCallerIdentity&Version=2011-06-15';
  const written = (source.regional_cred_verification_url ?? usual).replace('{region}', region);
  const url = URL.parse(written);
  if (!url) throw invalidError('the address of AWS STS is not a URL', `${CHECK_SOURCE} Check AWS_REGION too.`);
  const headers = { 'x-goog-cloud-target-resource': audience };
  const signed = await signHeaders(
    { method: 'POST', url, region, headers, now: context.host.clock.now() },
    credentials,
  );
  const list = Object.entries(signed).map(([name, value]) => ({
    key: name === 'authorization' ? 'Authorization' : name,
    value,
  }));
  return encodeURIComponent(JSON.stringify({ url: written, method: 'POST', headers: list }));
}

async function readSource({ file, url, headers }: Source, context: CloudContext): Promise<string | undefined> {
  if (file) return readCredentialFile("the workload's token", file, CHECK_SOURCE, context.host);
  if (!url) return undefined;
  const fix = `${CHECK_SOURCE} One that a CI job wrote works only during that job.`;
  return (await askCloud({ service: "the workload's token service", url, headers: headers ?? {}, fix }, context)).text;
}

export async function loadSubjectToken(account: ExternalAccount, context: CloudContext): Promise<string> {
  const source = account.credential_source;
  if (source.environment_id === 'aws1') return fromAws(account, context);
  const text = source.environment_id ? undefined : await readSource(source, context);
  if (text === undefined) {
    if (source.executable) return fromProgram(account, source.executable, context);
    const summary = "the credential_source of Google's credentials file is not a file, a URL, a program or AWS";
    throw new KubecredError('cloud-unsupported', summary, { fix: REPLACE_FILE, origin: { file: account.path } });
  }
  if (source.format?.type !== 'json') return text;
  const value = parseJson(text);
  const token = isMapping(value) && value[source.format.subject_token_field_name ?? ''];
  if (typeof token === 'string') return token;
  throw invalidError("the workload's token is not in the JSON field that its format names", CHECK_SOURCE, account.path);
}
