package topology

// Delete this file to end the canary.
services: web: perPool: beijing: backends: canary: {address: "10.1.0.9", weight: 1}
