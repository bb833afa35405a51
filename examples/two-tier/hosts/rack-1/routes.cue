package topology

routes: local: {prefix: "10.1.0.0/24", method: "nat"}
