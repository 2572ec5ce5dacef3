import * as v from 'valibot';
import { decodeText, isMapping, parseJson } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { quote } from '../../core/text.js';
import { EXEC_GROUP } from '../../kubeconfig/resolve-exec.js';
import type { ExecSpec } from '../../kubeconfig/target.js';
import { parseYaml } from '../../kubeconfig/yaml.js';
import { parseClientCertificate } from '../../pki/certificates.js';
import { jwtTime } from '../../pki/jwt.js';
import { type Credential, earliest } from '../credential.js';
import { checkToken } from '../static.js';

const text = v.nullish(v.string(), '');
const outputSchema = v.object({
  apiVersion: text,
  kind: text,
  status: v.nullish(
    v.object({
      token: text,
      clientCertificateData: text,
      clientKeyData: text,
      expirationTimestamp: v.nullish(v.string()),
    }),
  ),
});

const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)$/;
const FIX =
  'It must print one ExecCredential on stdout, and all else on stderr. Update the plugin, or correct its args.';

function decode(output: string): unknown {
  const json = parseJson(output);
  if (json !== undefined) return json;
  const document = parseYaml(output);
  return 'problem' in document ? undefined : document.value;
}

/** Describes the output by its shape alone, since any part of it may be a secret. */
function whyUnreadable(output: string): string {
  if (!output.trim()) return 'printed nothing';
  const [start, end] = [output.indexOf('{'), output.lastIndexOf('}') + 1];
  if (start >= 0 && isMapping(parseJson(output.slice(start, end)))) {
    return `printed other text ${output.slice(0, start).trim() ? 'before' : 'after'} its JSON`;
  }
  return /^\S+$/.test(output.trim()) && start < 0
    ? 'printed one bare word, perhaps a token'
    : 'printed neither JSON nor YAML';
}

/** Reads a plugin's stdout. No error quotes it. */
export function parseExecOutput(stdout: Buffer, spec: ExecSpec): Credential {
  const { origin } = spec;
  const plugin = `the exec plugin ${quote(spec.command)}`;
  const invalid = (reason: string, evidence: string[] = []): KubecredError =>
    new KubecredError('exec-output-invalid', `${plugin} ${reason}`, { origin, evidence, fix: FIX });

  const output = decodeText(stdout);
  const value = decode(output);
  if (!isMapping(value)) throw invalid(whyUnreadable(output));
  const parsed = v.safeParse(outputSchema, value);
  if (!parsed.success) throw invalid(`gave ${v.getDotPath(parsed.issues[0])} the wrong type`);
  const { apiVersion, kind, status } = parsed.output;
  if (!apiVersion && parseJson(output) === undefined && output.includes('{')) throw invalid(whyUnreadable(output));
  if (kind && kind !== 'ExecCredential') throw invalid('printed another kind than ExecCredential');
  if (apiVersion !== spec.apiVersion) {
    if (!/^v\d\w{0,8}$/.test(apiVersion.replace(`${EXEC_GROUP}/`, '')) || !apiVersion.startsWith(EXEC_GROUP)) {
      throw invalid(`printed no apiVersion of ${EXEC_GROUP}`);
    }
    throw new KubecredError('exec-version-mismatch', `${plugin} answered in ${apiVersion}, not ${spec.apiVersion}`, {
      origin,
      details: { apiVersion },
      fix: `Update the plugin, or write its version under exec:\n  apiVersion: ${apiVersion}`,
    });
  }
  if (!status) throw invalid('printed no status');

  const { token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp: timestamp } = status;
  if (!token && !cert && !key) throw invalid('printed neither a token nor a certificate');
  if (!cert !== !key)
    throw invalid(`printed ${cert ? 'a certificate without its key' : 'a key without its certificate'}`);
  const stated = typeof timestamp === 'string' ? new Date(RFC_3339.test(timestamp) ? timestamp : NaN) : undefined;
  if (stated && Number.isNaN(stated.getTime())) throw invalid('printed an expirationTimestamp that is not RFC 3339');

  let pair: ReturnType<typeof parseClientCertificate> | undefined;
  try {
    pair = cert ? parseClientCertificate(cert, key, {}) : undefined;
  } catch (error) {
    throw error instanceof KubecredError
      ? invalid('printed a certificate that cannot be used', [error.message])
      : error;
  }
  // Go plugins print the year 1 for a time that they never set.
  const expiry = stated && stated.getTime() > 0 ? stated : jwtTime(token, 'exp');
  return {
    token: token ? checkToken(token, `the token from ${plugin}`, origin) : undefined,
    certificate: pair?.certificate,
    expiresAt: earliest(expiry, pair?.expiresAt),
  };
}
