// The files and programs that a cloud CLI's own settings name. An exec plugin uses them, but no kubeconfig shows them.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { decodeText } from '../../core/encoding.js';
import { ifPossible, isFile } from '../../core/files.js';
import { envOf, type Host } from '../../core/host.js';
import { locateAwsFiles } from '../../credentials/eks/settings.js';
import { expandPath } from '../../credentials/plugin-flags.js';

export interface CloudSetting {
  readonly file: string;
  readonly key: string;
  readonly value: string;
  readonly kind: 'command' | 'secret' | 'trusted';
}

const KINDS = new Map<string, CloudSetting['kind']>([
  // aws
  ['credential_process', 'command'],
  ['web_identity_token_file', 'secret'],
  ['ca_bundle', 'trusted'],
  // gcloud
  ['credential_file_override', 'secret'],
  ['access_token_file', 'secret'],
  ['custom_ca_certs_file', 'trusted'],
  // oci
  ['key_file', 'secret'],
  ['security_token_file', 'secret'],
  ['delegation_token_file', 'secret'],
]);

function locateSettings(host: Host): string[] {
  const place = (variable: string, usual: string): string => expandPath(envOf(host, variable) ?? usual, host);
  const gcloud = join(place('CLOUDSDK_CONFIG', '~/.config/gcloud'), 'configurations');
  return [
    ...Object.values(locateAwsFiles(host)),
    place('OCI_CLI_CONFIG_FILE', '~/.oci/config'),
    ...(ifPossible(() => readdirSync(gcloud)) ?? []).map((name) => join(gcloud, name)),
  ];
}

/** Every profile counts, so sections are ignored. So are invalid lines: some SDKs accept a file that has them. */
function readSettings(file: string): CloudSetting[] {
  const text = ifPossible(() => decodeText(readFileSync(file))) ?? '';
  return [...text.matchAll(/^[ \t]*(\w+)[ \t]*[=:](.*)$/gm)].flatMap(([, name = '', rest = '']) => {
    const [key, value] = [name.toLowerCase(), rest.trim()];
    const kind = KINDS.get(key);
    return kind && value ? [{ file, key, value, kind }] : [];
  });
}

/** A stanza's variables may choose other files, so there is a host for each stanza. */
export function listCloudSettings(hosts: readonly Host[]): CloudSetting[] {
  return [...new Set(hosts.flatMap(locateSettings))].filter(isFile).flatMap(readSettings);
}
