// A token from the library against one from the real plugin, which the library would otherwise start. Both are timed by
// one program, in a network namespace with the same stand-in, and neither has a cache.
import { generateKeyPairSync } from 'node:crypto';
import { startCloudNetwork } from '../../lab/cloud-network.js';
import { startFakeClouds } from '../../lab/clouds.js';
import { createScratch, stdoutOf } from '../../lab/index.js';
import { withTeardown } from '../../lab/teardown.js';
import { fetchTool, findGkePlugin } from '../../lab/tools.js';
import { AKS_SERVER_ID } from '../../src/credentials/aks/settings.js';
import { type Figure, formatMs, median } from '../measure.js';

const ROUNDS = 11;

type Times = Record<'first' | 'next' | 'plugin' | 'bare', number>;

// As in a program that has called connect(), the main entry point is loaded. The first token pays for all the rest.
const PROGRAM = `
  import { execFileSync } from 'node:child_process';
  import { mkdtempSync } from 'node:fs';
  const [library, name, plugin, ...args] = process.argv.slice(2);
  await import(library + 'index.js');
  const timed = async (work) => { const start = performance.now(); await work(); return performance.now() - start; };
  const ours = async () => (await import(library + name + '.js'))[name]()({ signal: new AbortController().signal });
  const env = { ...process.env, HOME: mkdtempSync(process.env.HOME + '/') };
  const first = await timed(ours);
  // The next one is due an hour later, when a short-lived cache no longer helps.
  Date.now = ((now) => () => now() + 3_600_000)(Date.now);
  const next = await timed(ours);
  console.log(JSON.stringify({ first, next, plugin: await timed(() => execFileSync(plugin, args, { env })) }));`;

// The least that any Node library must do for a first token: one HTTPS request, with the public roots. Its answer is not used.
const BARE_PROGRAM = `
  import { readFileSync } from 'node:fs';
  const start = performance.now();
  const [https, tls] = [await import('node:https'), await import('node:tls')];
  const ca = [readFileSync(process.env.SSL_CERT_FILE), ...tls.rootCertificates];
  https.request('https://login.microsoftonline.com/shop/oauth2/v2.0/token', { method: 'POST', ca, agent: false }, (answer) => {
    answer.resume().on('end', () => console.log(performance.now() - start));
  }).end();`;

export function measure(): Promise<Figure[]> {
  return withTeardown(async (teardown) => {
    const [clouds, scratch] = [await startFakeClouds(), await createScratch()];
    teardown.defer(() => Promise.all([clouds.close(), scratch.remove()]));
    const network = await startCloudNetwork(clouds, scratch);
    teardown.defer(() => network.close());
    const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
    const key = {
      type: 'service_account',
      client_email: 'bench@example.com',
      private_key: privateKey.export({ type: 'pkcs8', format: 'pem' }),
    };
    const env = {
      GOOGLE_APPLICATION_CREDENTIALS: await scratch.write('key.json', JSON.stringify(key)),
      AZURE_TENANT_ID: 'shop',
      AZURE_CLIENT_ID: 'app',
      AZURE_CLIENT_SECRET: 'made-up',
    };
    const program = [await scratch.write('program.mjs', PROGRAM), new URL('../../dist/lib/', import.meta.url).href];

    const bareProgram = await scratch.write('bare.mjs', BARE_PROGRAM);

    const compare = async (name: string, plugin: string, ...args: string[]): Promise<Figure[]> => {
      const rounds: Times[] = [];
      while (rounds.length < ROUNDS) {
        const times = await stdoutOf(network.run(process.execPath, [...program, name, plugin, ...args], { env }));
        const bare = Number(await stdoutOf(network.run(process.execPath, [bareProgram])));
        rounds.push({ ...JSON.parse(times), bare });
      }
      const medianOf = (which: keyof Times): number => median(rounds.map((times) => times[which]));
      const figure = (which: keyof Times, what: string, atLeast?: number): Figure => ({
        name: `${what}, times faster than the real plugin`,
        value: medianOf('plugin') / medianOf(which),
        atLeast,
        detail: `${formatMs(medianOf(which))} and ${formatMs(medianOf('plugin'))}`,
      });
      return [
        figure('first', `${name}(), a program's first token`, 1),
        figure('next', `${name}(), a program's next token`, 1),
        figure('bare', "a bare script's first HTTPS request"),
      ];
    };
    const gkePlugin = findGkePlugin();
    if (!gkePlugin) console.log('  GKE is left out: gke-gcloud-auth-plugin is not installed');
    const figures = [
      ...(gkePlugin ? await compare('gke', gkePlugin, '--use_application_default_credentials') : []),
      ...(await compare(
        'aks',
        await fetchTool('kubelogin'),
        'get-token',
        '--login=spn',
        `--server-id=${AKS_SERVER_ID}`,
      )),
    ];
    await teardown.run();
    return figures;
  });
}
