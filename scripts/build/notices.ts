// What has gone into the bundles: for people, with the licences, and for scanners, as CycloneDX.
import { readdirSync, readFileSync } from 'node:fs';
import { type Manifest, readManifest } from './packages.js';

/** The name, version and licence text of the package in each folder. */
export function formatNotices(folders: readonly string[]): string {
  const packagesByText = new Map<string, string[]>();
  for (const folder of folders) {
    const { name, version, license } = readManifest(folder);
    const files = readdirSync(folder).filter((file) => /^(?:licen[cs]e|notice)/i.test(file));
    const text = files.map((file) => readFileSync(`${folder}/${file}`, 'utf8').trim()).join('\n\n') || license;
    packagesByText.set(text, [...(packagesByText.get(text) ?? []), `${name} ${version}`]);
  }
  return [...packagesByText].map(([text, names]) => `${names.join('\n')}\n\n${text}\n`).join(`\n${'-'.repeat(80)}\n\n`);
}

function toComponent({ name, version, license }: Manifest, type: string): { purl: string; [field: string]: unknown } {
  const purl = `pkg:npm/${name.replace('@', '%40')}@${version}`;
  return { type, 'bom-ref': purl, name, version, purl, licenses: [{ expression: license }] };
}

/** https://cyclonedx.org/docs/1.6/json/. It has no time and no serial number, so that a build can be repeated. */
export function formatBillOfMaterials(folders: readonly string[]): string {
  const components = folders.map((folder) => toComponent(readManifest(folder), 'library'));
  const bill = {
    bomFormat: 'CycloneDX',
    specVersion: '1.6',
    version: 1,
    metadata: { component: toComponent(readManifest('.'), 'application') },
    components: [...new Map(components.map((component) => [component.purl, component])).values()],
  };
  return `${JSON.stringify(bill, null, 2)}\n`;
}
