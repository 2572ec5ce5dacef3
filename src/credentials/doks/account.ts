// The account that doctl would use, from its commands/doit.go and command_config.go.
import { decodeText, isMapping } from '../../core/encoding.js';
import { KubecredError, systemCode } from '../../core/error.js';
import { fileProblem, MIB, readLimited } from '../../core/files.js';
import { envOf, type Host } from '../../core/host.js';
import { Secret } from '../../core/secret.js';
import { shellCommand } from '../../core/shell-command.js';
import { quote } from '../../core/text.js';
import { parseYaml } from '../../kubeconfig/yaml.js';
import { digitalOceanAccount } from '../accounts.js';
import { invalidError } from '../cloud/context.js';
import type { DoksSettings } from './settings.js';

export interface DoAccount {
  readonly context: string;
  readonly token: Secret;
  readonly apiUrl: string;
}

/** doctl reads keys in any case. */
function valueIn(mapping: unknown, name: string): unknown {
  return isMapping(mapping) ? Object.entries(mapping).find(([key]) => key.toLowerCase() === name)?.[1] : undefined;
}

function textOf(value: unknown): string | undefined {
  return (typeof value === 'string' && value.trim()) || undefined;
}

async function loadConfig(file: string): Promise<unknown> {
  const fix = 'Correct the file, or remove it and log in again:\n  doctl auth init';
  const bytes = await readLimited(file, MIB).catch((error: unknown) => {
    if (systemCode(error) === 'ENOENT' || systemCode(error) === 'ENOTDIR') return undefined;
    throw invalidError(`cannot read doctl's settings: ${fileProblem(error)}`, fix, file);
  });
  const parsed = bytes && parseYaml(decodeText(bytes));
  if (parsed && 'problem' in parsed) throw invalidError("doctl's settings are not valid YAML", fix, file);
  return parsed?.value;
}

export async function loadDoAccount(settings: DoksSettings, host: Host): Promise<DoAccount> {
  const [file = ''] = digitalOceanAccount(host, () => settings.config).settings;
  const config = await loadConfig(file);
  const setting = (name: string): string | undefined =>
    textOf(envOf(host, `DIGITALOCEAN_${name.toUpperCase().replaceAll('-', '_')}`) ?? valueIn(config, name));
  const context = settings.context ?? setting('context') ?? 'default';
  const isDefault = context === 'default';
  if (!isDefault && envOf(host, 'DIGITALOCEAN_AUTH_CONTEXTS')) {
    throw new KubecredError('cloud-unsupported', 'only doctl reads DIGITALOCEAN_AUTH_CONTEXTS', {
      fix: "Unset it, and keep the accounts in doctl's settings.",
    });
  }
  const token = isDefault ? setting('access-token') : textOf(valueIn(valueIn(config, 'auth-contexts'), context));
  const apiUrl = settings.apiUrl ?? setting('api-url') ?? 'https://api.digitalocean.com';
  if (token) return { context, token: new Secret(token), apiUrl };
  const logIn = shellCommand('doctl', 'auth', 'init', '--context', context);
  throw new KubecredError(
    'cloud-credentials-missing',
    `the DigitalOcean account ${quote(context)} has no access token`,
    {
      evidence: [`None is in ${file}`],
      fix: isDefault
        ? 'Set DIGITALOCEAN_ACCESS_TOKEN.'
        : `DIGITALOCEAN_ACCESS_TOKEN counts only with --context=default. Write that in the stanza, or log in:\n  ${logIn}`,
    },
  );
}
