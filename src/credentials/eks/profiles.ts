// The aws CLI's two files, read by its rules.
import { decodeText } from '../../core/encoding.js';
import { KubecredError, systemCode } from '../../core/error.js';
import { fileProblem, MIB, readLimited } from '../../core/files.js';
import { envOf, type Host } from '../../core/host.js';
import { printable, quote } from '../../core/text.js';
import { awsAccount } from '../accounts.js';
import type { CloudContext } from '../cloud/context.js';
import { splitCommand } from '../plugin-flags.js';
import type { EksSettings } from './settings.js';

export type Section = Readonly<Record<string, string | undefined>>;

export interface Profile {
  readonly name: string;
  readonly exists: boolean;
  /** Both files, with the credentials file on top. */
  readonly values: Section;
  readonly inCredentialsFile: Section;
}

export interface AwsContext extends CloudContext {
  readonly settings: EksSettings;
  readonly files: { readonly config: string; readonly credentials: string };
  /** The selected one. */
  readonly profile: Profile;
  profileNamed(name: string): Profile;
  /** A section of the config file, by its kind, such as `sso-session`, and its name. */
  section(kind: string, name: string): Section | undefined;
}

export function awsConfigError(summary: string, fix: string, file?: string, line?: number): KubecredError {
  return new KubecredError('eks-config-invalid', summary, { fix, origin: file ? { file, line } : undefined });
}

export function credentialsError(summary: string, fix: string, evidence?: string): KubecredError {
  return new KubecredError('eks-credentials-failed', summary, {
    evidence: evidence ? [printable(evidence, 400)] : [],
    fix,
  });
}

/** Python's configparser: no comment after a value, and lines that are indented further belong to the key above. */
function parseIni(text: string, file: string, host: Host): Map<string, Section> {
  const sections = new Map<string, Record<string, string>>();
  let current: Record<string, string> | undefined;
  let parent: { key: string; indent: number } | undefined;
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const content = line.trim();
    if (!content || /^[#;]/.test(content)) continue;
    const indent = line.search(/\S/);
    const [header, cut] = [/^\[(.+)\]/.exec(content)?.[1], content.search(/[=:]/)];
    const [key, value] = [content.slice(0, cut).trim().toLowerCase(), content.slice(cut + 1).trim()];
    if (current && parent && indent > parent.indent) {
      current[`${parent.key}.${key}`] = value;
    } else if (header) {
      const hasKind = /^(?:profile|sso-session|services)\s/.test(header);
      [current, parent] = [{}, undefined];
      sections.set(hasKind ? splitCommand(header, host).join(' ') : header, current);
    } else if (current && cut > 0) {
      [current[key], parent] = [value, { key, indent }];
    } else {
      throw awsConfigError(
        'a line of the AWS settings is not valid',
        'Write it as [section] or as key = value.',
        file,
        index + 1,
      );
    }
  }
  return sections;
}

async function loadIni(file: string, host: Host): Promise<Map<string, Section>> {
  const bytes = await readLimited(file, 16 * MIB).catch((error: unknown) => {
    if (systemCode(error) === 'ENOENT' || systemCode(error) === 'ENOTDIR') return Buffer.alloc(0);
    throw awsConfigError(`cannot read the AWS settings: ${fileProblem(error)}`, 'Make the file readable.', file);
  });
  return parseIni(decodeText(bytes), file, host);
}

export async function loadAwsContext(settings: EksSettings, context: CloudContext): Promise<AwsContext> {
  const { host } = context;
  const [configFile = '', credentialsFile = ''] = awsAccount(host).settings;
  const files = { config: configFile, credentials: credentialsFile };
  const [config, credentials] = [await loadIni(files.config, host), await loadIni(files.credentials, host)];
  const profileNamed = (name: string): Profile => {
    const header = [...config.keys()].findLast(
      (each) => each === `profile ${name}` || (each === name && name === 'default'),
    );
    const [configured, inCredentialsFile] = [config.get(header ?? ''), credentials.get(name)];
    const exists = Boolean(configured ?? inCredentialsFile);
    return {
      name,
      exists,
      values: { ...configured, ...inCredentialsFile },
      inCredentialsFile: inCredentialsFile ?? {},
    };
  };
  const named = settings.profile ?? envOf(host, 'AWS_PROFILE') ?? envOf(host, 'AWS_DEFAULT_PROFILE');
  const profile = profileNamed(named ?? 'default');
  if (named && !profile.exists) {
    throw new KubecredError('eks-credentials-missing', `there is no AWS profile ${quote(named)}`, {
      evidence: [`It is in neither ${files.config} nor ${files.credentials}`],
      fix: 'Add the profile, or choose another with --profile or AWS_PROFILE.',
    });
  }
  return {
    ...context,
    settings,
    files,
    profile,
    profileNamed,
    section: (kind, name) => config.get(`${kind} ${name}`),
  };
}

/** A setting such as `ca_bundle`, from its variable or else from the selected profile. */
export function awsSetting({ host, profile }: AwsContext, name: string): string | undefined {
  return envOf(host, `AWS_${name.toUpperCase()}`) ?? (profile.values[name] || undefined);
}
