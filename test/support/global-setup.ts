import { fetchBinaries, findProgram, run, startHttpServer } from '../../lab/index.js';
import { findConda } from '../../lab/install.js';
import { whyNoNode } from '../../lab/node/needs.js';
import { whyNoWine } from '../../lab/wine.js';

const PROGRAMS = ['chromium', 'haproxy', 'nginx', 'socat', 'rg'];

async function whyNoBubblewrap() {
  if (!findProgram('bwrap')) return 'bubblewrap is not installed';
  const { code, stderr } = await run('bwrap', ['--ro-bind', '/', '/', 'true']);
  return code === 0 ? undefined : `bubblewrap cannot run here (${stderr.trim()})`;
}

async function whyNoMounts() {
  const works = findProgram('unshare') && (await run('unshare', ['--mount', 'true'])).code === 0;
  return works ? undefined : 'a private mount namespace takes root on Linux';
}

function whyNoIpv6() {
  return startHttpServer(() => {}, { host: '::1' }).then(
    (listener) => listener.close(),
    () => 'this machine has no ::1',
  );
}

/** Fetches the binaries before any test's clock runs, and finds out what this machine lacks. */
export default async function setup(project) {
  const binaries = await fetchBinaries();
  project.provide('missing', {
    'controller-manager': binaries.controllerManager ? undefined : "the lab's binaries include no controller manager",
    node: await whyNoNode(binaries),
    bubblewrap: await whyNoBubblewrap(),
    mounts: await whyNoMounts(),
    conda: findConda() ? undefined : 'there is no micromamba, mamba or conda on PATH',
    ...Object.fromEntries(PROGRAMS.map((name) => [name, findProgram(name) ? undefined : `${name} is not installed`])),
    ipv6: await whyNoIpv6(),
    wine: whyNoWine(),
  });
}
