// What a program can hand over in place of files: a credential, and the text of a kubeconfig.
import * as v from 'valibot';
import { KubecredError } from '../core/error.js';
import { quote } from '../core/text.js';
import { type KubeconfigFile, parseKubeconfig } from './parse.js';
import type { Credentials } from './target.js';

/** Stands for the file in the origin of a kubeconfig that has none. */
export const TEXT_FILE = '(kubeconfigText)';

const filled = v.pipe(v.string(), v.nonEmpty());
const pem = v.union([
  filled,
  v.pipe(
    v.instance(Uint8Array),
    v.transform((bytes) => Buffer.from(bytes).toString()),
  ),
]);
// In 1973. A smaller number is a time in seconds, or a duration.
const EARLIEST_MS = 1e11;
const moment = v.pipe(
  v.union([v.date(), v.pipe(v.number(), v.minValue(EARLIEST_MS)), v.pipe(v.string(), v.regex(/^\d{4}-\d\d-\d\dT/))]),
  v.transform((time) => new Date(time)),
  v.date(),
);
const credentialsSchema = v.object({
  token: v.nullish(filled),
  certificate: v.nullish(pem),
  key: v.nullish(pem),
  expiresAt: v.nullish(moment),
});

const EXPECTED: Readonly<Record<string, string>> = {
  token: 'a string that is not empty',
  certificate: 'PEM text',
  key: 'PEM text',
  expiresAt: 'a Date, an RFC 3339 time, or milliseconds since 1970',
};

/** `what` names the value in errors, which never quote it. */
export function parseCredentials(value: unknown, what: string): v.InferOutput<typeof credentialsSchema> {
  const invalid = (reason: string, field?: string): KubecredError =>
    new KubecredError('credentials-invalid', `${what} ${reason}`, {
      details: { field },
      fix: 'Give { token } or { certificate, key }, with expiresAt if you know it.',
    });
  const parsed = v.safeParse(credentialsSchema, value);
  if (!parsed.success) {
    const field = v.getDotPath(parsed.issues[0]);
    throw field ? invalid(`has a bad ${field}: it must be ${EXPECTED[field]}`, field) : invalid('is not an object');
  }
  const { token, certificate, key } = parsed.output;
  if (!certificate !== !key) throw invalid('has only one of certificate and key', key ? 'certificate' : 'key');
  if (!token && !certificate) throw invalid('has neither a token nor a certificate');
  return parsed.output;
}

/** Base64 of PEM, as a kubeconfig holds it, from either that or plain PEM. */
export function toPemData(value: NonNullable<Credentials['certificate']>): string {
  const text = Buffer.from(value).toString();
  return text.includes('-----BEGIN') ? Buffer.from(text).toString('base64') : text;
}

function refuseLocalReferences({ clusters, users }: KubeconfigFile): void {
  const refuse = (entry: { name: string; originOf(field: string): KubecredError['origin'] }, field: string): never => {
    const what = field === 'exec' ? 'a program' : 'a file';
    const summary = `the entry ${quote(entry.name)} names ${what} in ${field}, and the text is not trusted`;
    throw new KubecredError('kubeconfig-untrusted', summary, {
      origin: entry.originOf(field),
      details: { field },
      fix: 'Use inline credentials and certificate-authority-data. If its author may run programs and read files here, pass trusted: true.',
    });
  };
  for (const cluster of clusters.values()) {
    if (cluster.fields['certificate-authority']) refuse(cluster, 'certificate-authority');
    // A gateway's marker names the kubeconfigs behind it.
    if (cluster.fields.extensions.some((item) => item?.name?.startsWith('kubecred/'))) refuse(cluster, 'extensions');
  }
  for (const user of users.values()) {
    for (const field of ['exec', 'tokenFile', 'client-certificate', 'client-key'] as const) {
      if (user.fields[field]) refuse(user, field);
    }
    const settings = user.fields['auth-provider']?.config;
    if (['idp-certificate-authority', 'cmd-path', 'tokenFile'].some((key) => settings?.get(key))) {
      refuse(user, 'auth-provider');
    }
  }
}

/** Every entry of untrusted text is checked, and not only the chosen one: a later call may choose another. */
export function parseKubeconfigText(text: string, trusted: boolean, file = TEXT_FILE): KubeconfigFile {
  const parsed = parseKubeconfig(text.replace(/^\ufeff/, ''), file);
  if (!trusted) refuseLocalReferences(parsed);
  return parsed;
}
