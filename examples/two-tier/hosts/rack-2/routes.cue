package topology

routes: local: {prefix: "10.2.0.0/24", method: "nat"}
