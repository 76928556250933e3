// Shows Rekindle's signal hooks. Its settings are in example.yaml.
'use strict';

const crypto = require('node:crypto');
const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const net = require('node:net');
const path = require('node:path');

const identityFile = path.join(process.env.CONTROL_DIR || '/snapshot-control', 'identity.json');

async function connect(address) {
  const { hostname, port } = new URL(`tcp://${address}`);
  const socket = net.connect(Number(port), hostname.replace(/[[\]]/g, '')).setEncoding('utf8');
  const waiting = [];
  let partial = '';
  socket.on('data', (data) => {
    const lines = (partial + data).split(/\r?\n/);
    partial = lines.pop();
    for (const line of lines) waiting.shift()?.resolve(line);
  });
  // A clone wakes up with this connection closed. An error with no listener would end it.
  socket.on('error', (error) => console.error(`upstream: ${error.message}`));
  socket.on('close', () => {
    for (const { reject } of waiting.splice(0)) reject(new Error('upstream closed the connection'));
  });
  await once(socket, 'connect');
  return {
    close: () => socket.destroy(),
    ask: (line) => new Promise((resolve, reject) => {
      waiting.push({ resolve, reject });
      socket.write(`${line}\n`, (error) => error && reject(error));
    }),
  };
}

// Holds all that a clone must renew by itself. Rekindle reseeds Math.random and crypto.
async function openInstance(pod, seed, address) {
  return { pod, seed, upstream: await connect(address) };
}

async function renew(old) {
  const identity = JSON.parse(await fs.promises.readFile(identityFile, 'utf8'));
  if (identity.seed === old.seed) return old; // The hook is a repeat.
  old.upstream.close();
  return openInstance(identity.podName, identity.seed, identity.env.UPSTREAM);
}

async function main() {
  process.on('SIGTERM', () => process.exit()); // PID 1 ignores it otherwise.
  const model = crypto.randomBytes(8).toString('hex'); // Stands for the slow warm-up.
  // A promise, so that requests wait for a renewal that is under way.
  let instance = openInstance(process.env.POD_NAME, null, process.env.UPSTREAM);
  await instance;

  const server = http.createServer(async (request, response) => {
    if (request.method !== 'GET' || request.url !== '/') return response.writeHead(404).end();
    try {
      const { pod, upstream } = await instance;
      const line = await upstream.ask(pod);
      response.writeHead(200, { 'Content-Type': 'application/json' });
      response.end(JSON.stringify({ pod, model, random: String(Math.random()), upstream: line }));
    } catch (error) {
      response.writeHead(502).end(`${error.message}\n`);
    }
  });
  await once(server.listen(process.env.PORT || 8080), 'listening');

  // The probe passes once this handler exists, so it comes last. A signal has no answer that could
  // ask for another try: a renewal that fails ends the process, as an unhandled rejection.
  process.on('SIGUSR2', () => {
    instance = instance.then(renew);
  });
}

main();
