import { readdirSync, readFileSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { test } from 'vitest';
import { createScratch } from '../../lab/index.js';
import { startWine, windowsPath } from '../../lab/wine.js';
import { readPluginLog, writeCaseFile } from '../conformance/files.js';
import { judge } from '../conformance/judge.js';
import { createPki } from '../conformance/pki.js';
import { createExpander } from '../conformance/placeholders.js';
import { startServers } from '../conformance/servers.js';
import { useStarted } from '../support/fixtures.js';
import { describeNeeding, whyMissing } from '../support/needs.js';
import { writeBatchProgram } from './support.js';

const FOLDER = new URL('../conformance/', import.meta.url);
const cases = [...readdirSync(new URL('cases', FOLDER)).map((name) => `cases/${name}`), 'departures.json'].flatMap(
  (file) => JSON.parse(readFileSync(new URL(file, FOLDER), 'utf8')),
);
const pki = await createPki();

/** What a case's `sh` lines do, in JavaScript. A case with other such lines runs only on Linux. */
const COUNT_RUNS = `const token = 'e' + (fs.readFileSync(log, 'utf8').split('\\x01').length - 1);
console.log(JSON.stringify({ apiVersion: '\${V1}', kind: 'ExecCredential', status: { token } }));`;
const SCRIPTS = {
  'exec/if-available-withholds-piped-stdin': 'if (fs.readFileSync(0).length > 0) process.exit(1);',
  'exec/returns-yaml': "console.log('apiVersion: ${V1}\\r\\nkind: ExecCredential\\r\\nstatus: {token: e1}\\r');",
  'exec/noise-on-stderr': "console.error('logging in');",
  'exec/noise-on-stdout': "console.log('logging in');",
  'exec/non-zero-exit': 'process.exitCode = 3;',
  'departures/401-is-retried-with-a-new-credential': COUNT_RUNS,
  'departures/401-is-retried-only-once': COUNT_RUNS,
  'departures/plugin-output-is-never-quoted': "console.log('sample-secret');",
};

/** Wine shows a symbolic link as the file that it leads to. */
function applies({ name, files = {} }) {
  return Object.values(files).every((file) => !file.symlink && (!file.sh || name in SCRIPTS));
}

/** Windows separates a list with semicolons. There, client-go takes a command from its file's folder only if it has a backslash. */
function forWindows(template) {
  const text = JSON.stringify(template)
    .replace(/(?<="KUBECONFIG":")[^"]*/, (list) => list.replaceAll(':', ';'))
    .replace(/(?<=command: )\.\/[^"]*/, (path) => path.replaceAll('/', '\\\\'));
  return JSON.parse(text);
}

/** With forward slashes, a path needs no escaping in a case's YAML. */
const forwardPath = (file) => windowsPath(file).replaceAll('\\', '/');

/** Records each run as the plugins of `writeCaseFile` do. */
function pluginScript({ prints }, script, scratch, envNames) {
  return `const fs = require('node:fs');
const log = ${JSON.stringify(windowsPath(scratch.path('.plugin-log')))};
const variables = ${JSON.stringify(['KUBERNETES_EXEC_INFO', ...envNames])}.map((name) => process.env[name] ?? '<unset>');
const fields = [process.cwd().replaceAll('\\\\', '/'), ...variables, ...process.argv.slice(2)];
fs.appendFileSync(log, fields.join('\\0') + '\\0\\x01');
${script}
${prints ? `console.log(${JSON.stringify(JSON.stringify(prints))});` : ''}
`;
}

async function runCase(wine, template, { expect, onTestFinished }) {
  const scratch = await createScratch();
  onTestFinished(() => scratch.remove());
  const servers = await startServers(pki, { ipv6: template.needs === 'ipv6' });
  onTestFinished(() => servers.close());

  const expand = createExpander(pki, servers.endpoints, { dir: forwardPath(scratch.dir) });
  const { files = {}, env, cwd = '.', args = [], stdin, replies = [], expect: wanted } = expand(template);
  const envNames = Object.keys(wanted.plugin?.env ?? {});
  await mkdir(scratch.path(cwd), { recursive: true });
  for (const [name, file] of Object.entries(files)) {
    if (file.sh || file.prints) {
      const script = pluginScript(file, expand(SCRIPTS[template.name] ?? ''), scratch, envNames);
      await writeBatchProgram(wine, scratch, name, script);
    } else await writeCaseFile(scratch, name, file, { expand, envNames });
  }
  servers.replies.push(...replies);

  const user = await wine.createUser(scratch);
  const result = await user.cli(['request', '/version', ...args], {
    cwd,
    input: stdin,
    env: { KUBERNETES_MASTER: servers.endpoints.decoy.url, ...env },
  });
  const seen = { ...result, requests: servers.requests, plugin: await readPluginLog(scratch, envNames) };
  expect(judge(wanted, seen, { scratch, againstKubectl: false }), result.stderr).toEqual([]);
}

describeNeeding(['wine'], 'the conformance cases on Windows', () => {
  const wine = useStarted(startWine);
  for (const template of cases.filter(applies).map(forWindows)) {
    const reason = template.needs && whyMissing(template.needs);
    const name = reason ? `${template.name} (skipped: ${reason})` : template.name;
    test.runIf(!reason).concurrent(name, (context) => runCase(wine, template, context));
  }
});
