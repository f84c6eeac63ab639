# The vCenter roles of Hawser's user, and where each is granted. They have not been tried on a real vCenter.
# vCenter adds System.Anonymous, System.Read and System.View to every role.
- role: hawser-datastores
  grantOn: Every datastore that holds or may get a volume
  privileges: [Datastore.FileManagement]
- role: hawser-vms
  grantOn: Every node's VM
  privileges: [VirtualMachine.Config.AddExistingDisk, VirtualMachine.Config.AddRemoveDevice]
- role: hawser-vcenter
  grantOn: The root of the inventory
  privileges: [Cns.Searchable, StorageProfile.View]
- role: ReadOnly
  grantOn: The hosts of the nodes' zones, and every cluster, datacenter and folder above a host, a datastore or a VM
