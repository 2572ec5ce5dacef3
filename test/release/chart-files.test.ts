// A chart can read only its own folder, so it holds copies. `npx vitest run test/release/chart-files -u` rewrites them.
import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parse, stringify } from 'yaml';
import { VERSION } from '../../src/core/version.js';
import { planController } from '../../src/link/controller/manifests.js';
import { ROOT } from '../support/examples.js';

const planned = (kind: string) => planController({ namespace: 'any' }).find((object) => object.kind === kind);
const toYaml = (value: unknown) => stringify(value, { aliasDuplicateObjects: false, lineWidth: 0 });

it.each([
  ['crds/links.yaml', toYaml(planned('CustomResourceDefinition'))],
  ['files/rules.yaml', toYaml(planned('Role').rules)],
  ['files/alerts.yaml', toYaml(parse(readFileSync(`${ROOT}deploy/alerts.yaml`, 'utf8')))],
])("the chart's %s is current", async (file, text) => {
  const header = '# Written by `npx vitest run test/release/chart-files -u`. Do not edit.\n';
  await expect(header + text).toMatchFileSnapshot(`${ROOT}deploy/chart/${file}`);
});

it('the chart has the version of the program', () => {
  const chart = parse(readFileSync(`${ROOT}deploy/chart/Chart.yaml`, 'utf8'));
  expect(chart).toMatchObject({ version: VERSION, appVersion: VERSION });
});
