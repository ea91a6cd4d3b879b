// Sends `fetch` through the sandbox's proxy, on versions of Node that ignore proxy variables.
/* eslint-disable @typescript-eslint/no-require-imports */
"use strict";

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");
const { fetch } = globalThis;
const { HTTPS_PROXY, NO_PROXY = "" } = process.env;

function connect({ hostname, protocol, port, servername }, done) {
  const [net, secure] = [require("node:net"), protocol === "https:"];
  const to = { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port) || (secure ? 443 : 80) };
  let settle = (error, socket) => ((settle = () => {}), done(error, socket));
  const fail = (error) => settle(error, null);
  const finish = (socket) => {
    socket.setNoDelay(true).on("error", fail);
    if (!secure) return settle(null, socket);
    const name = net.isIP(to.host) ? undefined : servername || to.host;
    const tls = require("node:tls").connect({ socket, host: to.host, servername: name });
    tls.on("error", fail).once("secureConnect", () => settle(null, tls));
  };
  if (NO_PROXY.split(",").includes(to.host)) {
    const socket = net.connect(to, () => finish(socket)).on("error", fail);
    return;
  }
  const path = `${net.isIPv6(to.host) ? `[${to.host}]` : to.host}:${to.port}`;
  require("node:http")
    .request(HTTPS_PROXY, { method: "CONNECT", path, agent: false })
    .on("error", fail)
    .on("connect", (answer, socket) => {
      if (answer.statusCode === 200) return finish(socket);
      socket.destroy();
      fail(new Error(answer.statusMessage));
    })
    .end();
}

// Node loads its HTTP client at the first use, and most programs never need it.
function install() {
  const chosen = globalThis[DISPATCHER];
  void new Response();
  const usual = globalThis[DISPATCHER];
  if (usual && (!chosen || chosen.constructor.name === "Agent")) {
    globalThis[DISPATCHER] = new usual.constructor({ connect });
  }
}

if (fetch && HTTPS_PROXY && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  let isInstalled = false;
  globalThis.fetch = function (...args) {
    if (!isInstalled) install();
    isInstalled = true;
    return fetch.apply(this, args);
  };
}
