// The files and programs that a cloud CLI's own settings name. An exec plugin uses them, but no kubeconfig shows them.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { decodeText } from '../../core/encoding.js';
import { ifPossible, isFile } from '../../core/files.js';
import { kindOfFile } from './paths.js';

export interface CloudSetting {
  readonly file: string;
  readonly key: string;
  readonly value: string;
  readonly kind: 'command' | 'rotating' | 'trusted';
}

const KINDS = new Map<string, CloudSetting['kind']>([
  // aws
  ['credential_process', 'command'],
  ['web_identity_token_file', 'rotating'],
  ['ca_bundle', 'trusted'],
  // gcloud
  ['credential_file_override', 'rotating'],
  ['access_token_file', 'rotating'],
  ['custom_ca_certs_file', 'trusted'],
  // oci
  ['key_file', 'rotating'],
  ['security_token_file', 'rotating'],
  ['delegation_token_file', 'rotating'],
]);

/** Every profile counts, so sections are ignored. So are invalid lines: some SDKs accept a file that has them. */
function readSettings(file: string): CloudSetting[] {
  const text = ifPossible(() => decodeText(readFileSync(file))) ?? '';
  return [...text.matchAll(/^[ \t]*(\w+)[ \t]*[=:](.*)$/gm)].flatMap(([, name = '', rest = '']) => {
    const [key, value] = [name.toLowerCase(), rest.trim()];
    const kind = KINDS.get(key);
    return kind && value ? [{ file, key, value, kind }] : [];
  });
}

/** `settings` are those of `LoginFacts`, where a folder stands for the files in it. */
export function listCloudSettings(settings: readonly string[]): CloudSetting[] {
  const filesOf = (path: string): string[] =>
    kindOfFile(path) === 'folder'
      ? (ifPossible(() => readdirSync(path)) ?? []).map((name) => join(path, name))
      : [path];
  return [...new Set(settings)].flatMap(filesOf).filter(isFile).flatMap(readSettings);
}
